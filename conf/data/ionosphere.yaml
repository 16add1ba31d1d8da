_target_: retain.data.bundled.ionosphere
split: classic # or worded, as the paper's text has it
