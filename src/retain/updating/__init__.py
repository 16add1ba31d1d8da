"""Training on a user's own model and data, behind the Python API and the file commands."""
