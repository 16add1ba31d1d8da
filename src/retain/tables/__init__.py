"""Users' tables, and how they become numbers. Imports no torch, so that predicting starts fast.

table = read_table("old.csv", target="label")
schema = Schema.infer(table, "label")
table = schema.labelled(table)  # without the rows that have no target
inputs, targets = schema.inputs(table), schema.targets(table)

new = read_table("new.csv", schema=schema)  # or a DataFrame
schema = schema.extended(new)
for note in schema.notes(new): ...
"""

from retain.tables.reading import read_table
from retain.tables.schema import Schema
from retain.tables.table import Table
from retain.tables.writing import write_predictions

__all__ = ["Schema", "Table", "read_table", "write_predictions"]
