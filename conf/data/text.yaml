# Needs model=pretrained.
_target_: retain.data.texts.text_table
path: ??? # any table that data=table reads
text: ??? # the column of texts
target: ??? # the column of classes
test_path: null # a table of test rows; null draws test_share of each class
test_share: 0.2
