"""The commands' arguments and help."""

import argparse
from typing import Any

from retain.core.files import user_path

_SKETCH_SETTINGS = "seed=0  sampler.epsilon=5|null  sampler.bytes_per_class=65536"
_TRAINING_SETTINGS = f"""{_SKETCH_SETTINGS}
  holdout=0.2  training.steps=N  training.batch_size=N  optimizer.lr=RATE  hardware.threads=N"""
_SETTINGS = {
    "fit": f"model.hidden=[128,128]\n  {_TRAINING_SETTINGS}",
    "update": f"""strategy=sampling|constraint|backward_query|lwf|finetune|scratch|frozen
  sampler=auto|sketch|inferred|uniform|new_inputs  strategy.share=SHARE_OF_OLD
  {_TRAINING_SETTINGS}""",
    "sketch": _SKETCH_SETTINGS,
}
_DATA = "a CSV, TSV, Parquet, xlsx or npz file, or a folder with a folder of images for each class"
_MODEL = "a model file, or a folder that transformers' save_pretrained wrote"
_FOR_FOLDERS = "for a transformers folder"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> Any:
        self.exit(2, f"error: {message}; see `{self.prog} --help`\n")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any) -> None:
        from importlib.metadata import version  # slow to import

        print(f"retain {version('retain')}")
        parser.exit()


def _renaming(text: str) -> tuple[str, str]:
    old, equals, new = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text} should be OLD=NEW")
    return old, new


def _columns(meaning: str) -> dict[str, Any]:
    repeated = f"{meaning}; may be repeated"
    return {"action": "append", "default": [], "metavar": "COLUMN", "help": repeated}


def _switch(meaning: str) -> dict[str, Any]:
    return {"action": "store_true", "help": meaning}


_FLAGS: dict[str, dict[str, Any]] = {
    "overwrite": _switch("let the output replace an input, or a file of another kind"),
    "json": _switch("print JSON") | {"dest": "as_json"},
    "target": {"metavar": "COLUMN", "help": "what to predict"},
    "task": {"choices": ["classification", "regression"], "help": "where the target allows both"},
    "drop": _columns("leave it out"),
    "categorical": _columns("its numbers are codes, not amounts"),
    "text": _columns("free text, for a pretrained encoder"),
    "encoder": {
        "metavar": "NAME_OR_FOLDER",
        "help": "for fit, the encoder of texts or images; later, where it is if it has moved",
    },
    "check": {"type": user_path, "metavar": "DATA", "help": "old rows to score"},
    "force": _switch("learn rows that were learned before, or that make the model clearly worse"),
    "add": _columns("take in a new column"),
    "retire": _columns("later tables need not have it"),
    "rename": _columns("give a class a new name") | {"type": _renaming, "metavar": "OLD=NEW"},
    "sketch": {"type": user_path, "metavar": "FILE", "help": "of the rows that it has learned"},
    "activation": {
        "choices": ["relu", "sigmoid", "tanh", "identity"],
        "help": "of its hidden layers",
    },
    "labels": {
        "type": lambda text: text.split(","),
        "metavar": "A,B,C",
        "help": "what its outputs stand for, if the model does not say",
    },
    "old-rows": {"type": int, "metavar": "N", "help": "how many rows it has learned"},
    "probabilities": _switch("add a column for each class"),
    "keep": _columns("copy it into the output, as for an identifier"),
}


def make_parser() -> argparse.ArgumentParser:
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

    def add(name: str, summary: str, flags: str = "", output: str = "", **paths: str) -> Any:
        command = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=f"settings, as key=value:\n  {_SETTINGS[name]}" if name in _SETTINGS else None,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        for path, meaning in paths.items():
            command.add_argument(path, type=user_path, help=meaning)
        if output:
            command.add_argument(
                "-o", "--output", type=user_path, required=True, metavar="PATH", help=output
            )
            flags += " overwrite"
        _add_flags(command, flags)
        return command

    flags = "target task drop categorical text encoder json"
    add("fit", "train a first model", flags, "the model file to write", data=_DATA)

    update = add(
        "update",
        "teach a model new rows",
        "check force rename json",
        "the model file or transformers folder to write",
        model=f"{_MODEL}, or an MLP's state dict or safetensors file",
        data=_DATA,
    )
    for title, flags in {
        "for a model file": "add categorical retire encoder",
        f"{_FOR_FOLDERS} or an MLP's weights": "target labels sketch old-rows",
        _FOR_FOLDERS: "text",
        "for an MLP's weights": "activation task drop",
    }.items():
        _add_flags(update.add_argument_group(title), flags)

    summary = "write a prediction for each row"
    flags = "probabilities keep encoder"
    predict = add("predict", summary, flags, "the CSV file to write", model=_MODEL, data=_DATA)
    _add_flags(predict.add_argument_group(_FOR_FOLDERS), "text labels")
    evaluate = add("evaluate", "score a model", "encoder json", model=_MODEL, data=_DATA)
    _add_flags(evaluate.add_argument_group(_FOR_FOLDERS), "target text labels")

    summary = "summarise the rows that a transformers model has learned, for its next update"
    folder = "a folder that transformers' save_pretrained wrote"
    add("sketch", summary, "target text labels", "the sketch to write", model=folder, data=_DATA)
    add("info", "describe a model file and its history", "json", model="a model file")
    summary = "write the network for serving, without the sketch"
    add("export", summary, output="model.onnx, or model.pt for a state dict", model="a model file")
    add("train", "run an experiment; `retain train --help` lists its settings")
    summary = "summarise the experiments' runs below a folder"
    add("report", summary, "overwrite", folder="the folder that holds the runs")
    return parser


def _add_flags(command: Any, names: str) -> None:
    for name in names.split():
        command.add_argument(f"--{name}", **_FLAGS[name])
