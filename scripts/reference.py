"""Write docs/reference.md from the code's docstrings, the commands' help and conf/'s comments.

python scripts/reference.py
"""

import argparse
import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from types import FunctionType
from typing import Any

from pages import DOCS, table

import retain
from retain import theory
from retain.commands.arguments import make_parser
from retain.training.configuration import CONF_FOLDER

PAGE = DOCS / "reference.md"
CONF = Path(CONF_FOLDER)
SECTIONS = {
    "Your own model": ["sketch", "update", "Update", "Sketch", "Report", "UpdateModule"],
    "Tables, texts and images": ["fit", "load", "Model", "RetainClassifier", "RetainRegressor"],
}
ELSEWHERE = [
    "retain.experiment.run.run",
    "retain.experiment.run.load_model",
    "retain.strategies.sampling.Sampling",
    "retain.samplers.sketch.SketchSampler",
    "retain.updating.growing.add_classes",
    *(
        f"retain.theory.{name}"
        for name, value in vars(theory).items()
        if inspect.isfunction(value) and value.__module__ == theory.__name__ and name[0] != "_"
    ),
]
INTERNAL = {"has_text_labels", "output_blocks", "relevant", "require_no_old_task", "take_logged"}
TOP_FILES = {
    "config": "`retain train`",
    "own_data": "`fit` and `update`",
    "fit": "`fit` alone",
}
_FIELD = re.compile(r"^    ([a-z]\w*)(?:: [^=#\n]+?)?(?: = (.+?))?(?:  # (.*))?$", re.MULTILINE)
_KEY = re.compile(r"( *)(\w+):(?: ([^#].*?))?(?: # (.*))?")


def signature(name: str, function: Any) -> str:
    """Without types, which an editor shows."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    return f"{name}{inspect.Signature(parameters)}"


def prose(docstring: str | None) -> str:
    """A docstring as Markdown, with its arguments as a table."""
    text, _, arguments = inspect.cleandoc(docstring or "").partition("Args:\n")
    entries = re.findall(r"^\s*(\w+): (.*(?:\n(?!\s*\w+: ).*)*)", arguments, re.MULTILINE)
    rows = [[f"`{name}`", cell(meaning)] for name, meaning in entries]
    parts = [text.strip(), table(["Argument", "Meaning"], rows) if rows else ""]
    return "\n\n".join(filter(None, parts))


def cell(text: str | None) -> str:
    return " ".join((text or "").split()).replace("|", "\\|")


def members(kind: type) -> Iterator[tuple[str, str]]:
    """The fields and methods that retain defines, less those that only serve another library."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("retain.")]
    theirs = {name for base in set(kind.__mro__) - set(ours) for name in vars(base)}
    shown = set(INTERNAL)
    for base in ours:
        head = re.split(r"\n    (?:def |@)", inspect.getsource(base).split('"""', 2)[-1])[0]
        found = {name: (name, meaning) for name, _, meaning in _FIELD.findall(head)}
        for name, value in vars(base).items():
            if isinstance(value, property | cached_property):
                found[name] = name, value.__doc__
            elif name not in found and isinstance(value, FunctionType | classmethod | staticmethod):
                found[name] = signature(name, getattr(base, name)), value.__doc__
        for name, (title, meaning) in found.items():
            if meaning and name[0] != "_" and name not in shown | theirs:
                shown.add(name)
                yield title, meaning


def entry(path: str) -> str:
    value = resolve_name(path)
    parts = [f"### `{path}`"]
    is_made_by_users = value.__name__ not in ("Model", "Report", "Sketch", "Step", "Task", "Update")
    if is_made_by_users and not (inspect.isclass(value) and issubclass(value, Exception)):
        parts.append(f"`{signature(value.__name__, value)}`")
    parts.append(prose(value.__doc__))
    if inspect.isclass(value):
        if "Args:" in (value.__init__.__doc__ or ""):
            parts.append(prose(value.__init__.__doc__))
        if path.count(".") == 1 and (found := list(members(value))):
            rows = [[f"`{name}`", cell(doc.partition("Args:")[0])] for name, doc in found]
            parts.append(table(["Member", "Meaning"], rows))
            for name, doc in ((name, doc) for name, doc in found if "Args:" in doc):
                arguments = prose("Args:" + doc.partition("Args:")[2])
                parts += [f"`{name.partition('(')[0]}` takes:", arguments]
    return "\n\n".join(parts)


def python_names() -> Iterator[str]:
    placed = {name for names in SECTIONS.values() for name in names}
    rest = {"Methods and errors": sorted(set(retain.__all__) - placed)}
    for title, names in (SECTIONS | rest).items():
        yield f"## Python: {title.lower()}"
        yield from (entry(f"retain.{name}") for name in names)
    yield "## Python: other modules"
    yield from map(entry, ELSEWHERE)


def commands() -> Iterator[str]:
    yield "## Commands"
    actions = make_parser()._actions
    choices = next(a for a in actions if isinstance(a, argparse._SubParsersAction)).choices
    for name, parser in choices.items():
        rows = []
        for group in parser._action_groups:
            only = f" (only {group.title})" if group.title.startswith("for ") else ""
            for action in (action for action in group._group_actions if action.dest != "help"):
                value = action.metavar or " or ".join(action.choices or ())
                words = f"{', '.join(action.option_strings) or action.dest.upper()} {value}"
                rows.append([f"`{words.strip()}`", cell(action.help) + only])
        yield f"### `retain {name}`\n\n{parser.description}"
        if rows:
            yield table(["Argument", "Meaning"], rows)


def keys_of(path: Path) -> Iterator[tuple[str, str, str]]:
    """Each setting of a file, with its value and the comment beside it."""
    parents: list[str] = []
    for line in path.read_text("utf-8").splitlines():
        if match := _KEY.fullmatch(line):
            indent, key, value, comment = match.groups("")
            parents[len(indent) // 2 :] = [key]
            if value and parents[0] != "hydra" and (key != "_target_" or value == "???"):
                yield ".".join(parents), value, comment


def summary_of(path: Path) -> str:
    """The comment at a file's top."""
    lines = re.match(r"(?:#.*\n)*", path.read_text("utf-8"))[0].splitlines()
    return cell(" ".join(line[2:] for line in lines if "@package" not in line))


def group_tables(folder: Path) -> Iterator[str]:
    """The options, and what their settings mean. A key is explained in any one of the files."""
    options, meanings = [], dict[str, list[str]]()
    for path in sorted(folder.glob("*.yaml")):
        text = path.read_text("utf-8")
        choices = re.findall(r"^  - (?:override /(\w+): )?(\w+)$", text, re.MULTILINE)
        given = [f"`{group}={name}`" if group else f"as `{name}`" for group, name in choices]
        given = [one for one in given if "_self_" not in one]
        for key, value, comment in keys_of(path):
            given.append(f"`{key}={'5 or null' if 'sketch_epsilon' in value else value}`")
            if "@package" not in text and comment not in meanings.setdefault(key, [""]):
                meanings[key].append(comment)
        options.append([f"`{path.stem}`", summary_of(path), ", ".join(given)])
    yield table([f"`{folder.name}=`", "What it is", "Its settings"], options)
    if meanings:
        rows = [[f"`{folder.name}.{k}`", cell(". ".join(v[1:]))] for k, v in meanings.items()]
        yield table(["Setting", "Meaning"], sorted(rows))


def settings() -> Iterator[str]:
    yield "## Settings"
    yield (
        "Give a setting as `key=value` after a command, or in `overrides` in Python. `null` is "
        "None, and `???` must be given. Choosing an option of a group, such as `strategy=replay`, "
        "brings that option's settings."
    )
    for name, title in TOP_FILES.items():
        rows = [[f"`{k}`", f"`{v}`", cell(why)] for k, v, why in keys_of(CONF / f"{name}.yaml")]
        yield f"### Of {title}\n\n{table(['Setting', 'Default', 'Meaning'], rows)}"
    for folder in sorted(filter(Path.is_dir, CONF.iterdir())):
        yield f"### `{folder.name}`"
        yield from group_tables(folder)


def page() -> str:
    opening = (
        "# Reference\n\nEvery public [Python name](#python-your-own-model), [command](#commands) "
        "and [setting](#settings).\n`python scripts/reference.py` writes this page from the code."
    )
    return "\n\n".join([opening, *python_names(), *commands(), *settings()]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
