# Your own table.
_target_: retain.data.table.table
path: ??? # a CSV, TSV, Parquet, xlsx or npz file
target: ??? # the column to predict
task_column: null # each of its values is a task; null cuts the table by classes
task: null # classification or regression; null decides from the target
drop: [] # columns to leave out
test_share: 0.2
