"""The error that users are meant to read."""


class RetainError(ValueError):
    """Bad input or an impossible request. The commands print it as one line."""
