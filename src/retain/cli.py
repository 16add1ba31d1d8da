"""The `retain` command. A command's module, and torch with it, loads only once it is chosen."""

import argparse
import atexit
import gc
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from retain.core.errors import escape_unprintable, exiting_on_signals, one_line_errors
from retain.core.files import user_path
from retain.core.outputs import require_replaceable

_SETTINGS = """settings, as key=value:
  {}
  seed=0  holdout=0.2  training.steps=N  training.batch_size=N  optimizer.lr=RATE
  sampler.bytes_per_class=65536  hardware.threads=N"""
_UPDATE_SETTINGS = """strategy=sampling|constraint|backward_query|lwf|finetune|scratch|frozen
  sampler=auto|sketch|inferred|uniform|new_inputs  strategy.share=SHARE_OF_OLD"""


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:
        # Importing torch makes millions of objects, which the collector would search again and
        # again, and once more at exit. That is a quarter of the time of a short command.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        arguments = sys.argv[1:]
    if arguments and arguments[0] == "train":
        from retain.experiment import app

        app.main(arguments[1:])
        return
    escape_unprintable()
    parser = _parser()
    parsed, overrides = parser.parse_known_args(arguments)
    options = vars(parsed)
    command = options.pop("command")
    takes_settings = command in ("fit", "update")
    for word in overrides:
        if not takes_settings or "=" not in word or word.startswith("-"):
            parser.error(f"{command} does not take {word}")
    if takes_settings:
        options["overrides"] = overrides
    with exiting_on_signals(), one_line_errors():
        _check_outputs(command, options, options.pop("overwrite", False))
        import_module(f"retain.commands.{command}").run(**options)


def _check_outputs(command: str, options: dict[str, Any], overwrite: bool) -> None:
    """Here, so that a refusal does not wait for torch."""
    if command == "report" and options["folder"].is_dir():
        require_replaceable(options["folder"] / "summary.csv", "summary", overwrite)
        require_replaceable(options["folder"] / "report.html", "report", overwrite)
    if output := options.get("output"):
        kind = {
            "fit": "model",
            "update": "model",
            "predict": "predictions file",
            "export": "graph" if output.suffix.lower() == ".onnx" else "state dict",
        }[command]
        inputs = [v for k, v in options.items() if isinstance(v, Path) and k != "output"]
        require_replaceable(output, kind, overwrite, inputs)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> Any:
        self.exit(2, f"error: {message}; see `{self.prog} --help`\n")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any) -> None:
        from importlib.metadata import version  # slow to import

        print(f"retain {version('retain')}")
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="retain",
        description="Teach a trained neural network new data without forgetting the old.",
    )
    parser.add_argument(
        "--version",
        action=_Version,
        nargs=0,
        default=argparse.SUPPRESS,
        help="print the version and exit",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(name: str, summary: str, *files: str, settings: str = "") -> argparse.ArgumentParser:
        command = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=settings and _SETTINGS.format(settings),
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        kinds = {
            "model": "a model file",
            "table": "a CSV, TSV, Parquet, xlsx or npz file",
            "folder": "the folder that holds the runs",
        }
        for file in files:
            command.add_argument(file, type=user_path, help=kinds[file])
        return command

    fit = add("fit", "train a first model on a table", "table", settings="model.hidden=[128,128]")
    _add_output(fit, "the model file to write")
    _add_columns(fit, required=True)
    _add_json(fit)

    update = add("update", "teach a model a new table", "model", "table", settings=_UPDATE_SETTINGS)
    _add_output(update, "the model file to write")
    update.add_argument("--check", type=user_path, metavar="TABLE", help="old rows to score")
    _add_json(update)
    foreign = update.add_argument_group(
        "where the model is an MLP's state dict or safetensors file"
    )
    _add_columns(foreign, required=False)
    foreign.add_argument("--activation", choices=["relu", "sigmoid", "tanh", "identity"])
    foreign.add_argument(
        "--labels", metavar="A,B,C", help="what its outputs stand for (default: 0,1,2,…)"
    )
    foreign.add_argument(
        "--old-rows", type=int, metavar="N", help="how many rows it has learned (default: as many)"
    )

    predict = add("predict", "write a prediction for each row", "model", "table")
    _add_output(predict, "the CSV file to write")
    predict.add_argument("--probabilities", action="store_true", help="add a column for each class")

    _add_json(add("evaluate", "score a model on a table", "model", "table"))
    _add_json(add("info", "describe a model file and its history", "model"))
    export = add("export", "write the network for serving, without the sketch", "model")
    _add_output(export, "model.onnx, or model.pt for a state dict")
    add("train", "run an experiment; `retain train --help` lists its settings")
    _add_overwrite(add("report", "summarise the experiments' runs below a folder", "folder"))
    return parser


def _add_output(command: argparse.ArgumentParser, meaning: str) -> None:
    command.add_argument(
        "-o", "--output", type=user_path, required=True, metavar="FILE", help=meaning
    )
    _add_overwrite(command)


def _add_overwrite(command: argparse.ArgumentParser) -> None:
    meaning = "let the output replace an input, or a file of another kind"
    command.add_argument("--overwrite", action="store_true", help=meaning)


def _add_columns(command: Any, required: bool) -> None:
    command.add_argument("--target", required=required, metavar="COLUMN", help="what to predict")
    command.add_argument("--task", choices=["classification", "regression"])
    command.add_argument(
        "--drop",
        action="append",
        default=[],
        metavar="COLUMN",
        help="leave it out; may be repeated",
    )


def _add_json(command: argparse.ArgumentParser) -> None:
    command.add_argument("--json", dest="as_json", action="store_true", help="print JSON")
