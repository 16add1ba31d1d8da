"""What the scripts that write figures into docs/ have in common."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev

from jinja2 import Environment, FileSystemLoader, StrictUndefined

DOCS = Path(__file__).resolve().parents[1] / "docs"
NOT_MEASURED = "not measured"


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """A Markdown table."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def spread(values: Sequence[float], scale: float = 1, digits: int = 1) -> str:
    """The mean ± the standard deviation over seeds."""
    if not values:
        return NOT_MEASURED
    mean = f"{scale * fmean(values):.{digits}f}"
    return f"{mean} ± {scale * stdev(values):.{digits}f}" if len(values) > 1 else mean


def largest(counts: Sequence[float]) -> str:
    return f"{max(counts):,}" if counts else NOT_MEASURED


def replace_block(page: Path, name: str, text: str) -> None:
    """Rewrite what stands between `<!-- name -->` and `<!-- /name -->`."""
    start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
    pattern = re.compile(f"{re.escape(start)}.*?{re.escape(end)}", re.DOTALL)
    content, count = pattern.subn(lambda _: f"{start}\n{text}\n{end}", page.read_text("utf-8"))
    if count != 1:
        raise SystemExit(f"{page} must hold {start} and {end} once")
    page.write_text(content, encoding="utf-8")


class Page:
    """A page that is written from the template of the same name, and can be rerun in parts.

    A table cell that has no runs keeps what the page says now. Cells are known by their table's
    first heading, their row's first cell and their column's heading.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.figures = path, path.parent / "figures"
        self.cells: dict[tuple[str, str, str], str] = {}
        self.cells_kept = 0
        text = path.read_text("utf-8") if path.exists() else ""
        for lines in re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE):
            header, _, *rows = (line[2:-2].split(" | ") for line in lines.splitlines())
            self.table(header, rows)

    def table(self, header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
        for row in rows:
            for column, cell in zip(header, row, strict=True):
                key = header[0], row[0], column
                if cell != NOT_MEASURED or key not in self.cells:
                    self.cells[key] = cell
                elif self.cells[key] != NOT_MEASURED:
                    self.cells_kept += 1
        return table(header, [[self.cells[header[0], row[0], c] for c in header] for row in rows])

    def number(self, *key: str) -> float:
        """The first number in a cell, or NaN if it was never measured."""
        cell = self.cells[key]
        return math.nan if cell == NOT_MEASURED else float(cell.split()[0].replace(",", ""))

    def write(self, **values: object) -> None:
        loader = FileSystemLoader(Path(__file__).parent / "templates")
        jinja = Environment(loader=loader, undefined=StrictUndefined, keep_trailing_newline=True)
        text = jinja.get_template(f"{self.path.name}.j2").render(values)
        self.path.write_text(text, encoding="utf-8")
        print(f"Wrote {self.path}; {self.cells_kept} cells had no runs and stay as they were")
