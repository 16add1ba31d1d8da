# Your own table of texts, for model=pretrained.
_target_: retain.data.texts.text_table
path: ???
text: ??? # the column of texts
target: ???
test_path: null # a table of test rows; null draws test_share of each class
test_share: 0.2
