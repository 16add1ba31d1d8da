_target_: retain.data.table.table
path: ??? # CSV, TSV, Parquet, xlsx or npz
target: ???
task_column: null # each of its values is a task; null cuts the table by classes
task: null # classification or regression; null decides from the target
drop: []
test_share: 0.2
