"""Rebuild every table and figure of both papers, and write docs/papers.md.

    python scripts/reproduce.py FOLDER [--only PATTERN] [--quick] [--official-kmnist]

It takes about an hour of one core. Run it again to go on, or twice at once to use two cores.
A table cell or plot whose runs are not in FOLDER stays as it is.
"""

import argparse
from pathlib import Path

from first_paper import FirstPaper
from jobs import add_job_options, complete
from pages import DOCS, Page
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
    complete(first.settings() + second.settings(), root, arguments.only)
    page = Page((root if arguments.quick else DOCS) / "papers.md")
    page.figures.mkdir(exist_ok=True)
    page.write(quick=arguments.quick, first=first.parts(page), second=second.parts(page))


if __name__ == "__main__":
    with one_line_errors():
        main()
