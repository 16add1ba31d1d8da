"""Rebuild every table and figure of both papers, and write docs/papers.md.

    python scripts/reproduce.py FOLDER [--quick] [--official-kmnist]

It takes about an hour of one core. Run it again to go on, or twice at once to use two cores.
"""

import argparse
from pathlib import Path

from first_paper import FirstPaper
from jobs import add_job_options, complete
from pages import DOCS, render
from second_paper import SecondPaper

from retain.core.errors import one_line_errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_job_options(parser)
    parser.add_argument(
        "--quick",
        action="store_true",
        help="check the pipeline on a few steps of bundled data; the page goes into FOLDER",
    )
    parser.add_argument(
        "--official-kmnist",
        action="store_true",
        help="use KMNIST's 60,000 training images, not a split of its test images",
    )
    arguments = parser.parse_args()
    root: Path = arguments.folder
    first = FirstPaper(root, arguments.quick)
    second = SecondPaper(root, arguments.quick, arguments.official_kmnist)
    settings = first.settings() + second.settings()
    if not complete(settings, root, arguments.only):
        return
    docs = root if arguments.quick else DOCS
    figures = docs / "figures"
    figures.mkdir(exist_ok=True)
    parts = {"first": first.page(figures), "second": second.page(figures)}
    render(docs / "papers.md", quick=arguments.quick, **parts)


if __name__ == "__main__":
    with one_line_errors():
        main()
