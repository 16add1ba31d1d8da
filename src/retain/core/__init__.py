"""Rows, loss terms, tasks and errors: what every other folder builds on."""
