# The first paper's radar returns, bundled.
_target_: retain.data.bundled.ionosphere
split: classic # Ionosphere's usual split; worded follows the paper's text
