"""The `retain` command."""

import sys


def main() -> None:
    if sys.argv[1:2] == ["train"]:
        from retain.experiment import app

        del sys.argv[1]
        app.main()
