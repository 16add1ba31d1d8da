"""The `retain` command. A command's module, and torch with it, loads only once it is chosen."""

import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from retain.commands.arguments import make_parser
from retain.core.errors import (
    escape_unprintable,
    exiting_on_signals,
    one_line_errors,
    printing_notes,
)
from retain.core.outputs import REPORT_FILES, require_replaceable
from retain.core.startup import prepare_process


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:
        prepare_process()
        arguments = sys.argv[1:]
    if arguments and arguments[0] == "train":
        from retain.experiment import app

        app.main(arguments[1:])
        return
    escape_unprintable()
    parser = make_parser()
    parsed, overrides = parser.parse_known_args(arguments)
    options = vars(parsed)
    command = options.pop("command")
    takes_settings = command in ("fit", "update", "sketch")
    for word in overrides:
        if not takes_settings or "=" not in word or word.startswith("-"):
            parser.error(f"{command} does not take {word}")
    if takes_settings:
        options["overrides"] = overrides
    with exiting_on_signals(), one_line_errors(), printing_notes():
        _check_outputs(command, options, options.pop("overwrite", False))
        import_module(f"retain.commands.{command}").run(**options)


def _check_outputs(command: str, options: dict[str, Any], overwrite: bool) -> None:
    """Here, so that a refusal does not wait for torch."""
    if command == "report" and options["folder"].is_dir():
        for name in REPORT_FILES:
            require_replaceable(options["folder"] / name, "report", overwrite)
    if output := options.get("output"):
        kind = {
            "fit": "model",
            "update": "model folder" if options.get("model", output).is_dir() else "model",
            "sketch": "sketch",
            "predict": "predictions file",
            "export": "graph" if output.suffix.lower() == ".onnx" else "state dict",
        }[command]
        inputs = [v for k, v in options.items() if isinstance(v, Path) and k != "output"]
        require_replaceable(output, kind, overwrite, inputs, options.get("keep", ()))
