"""One module a command. Each has a `run` that takes the command's parsed options."""
