# scikit-learn's 8×8 digits.
_target_: retain.data.bundled.digits
