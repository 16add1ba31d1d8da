# scikit-learn's regression set: one sex, then the other.
_target_: retain.data.bundled.diabetes
