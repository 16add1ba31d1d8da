"""What the scripts that write figures into docs/ have in common."""

import re
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev

from jinja2 import Environment, FileSystemLoader, StrictUndefined

DOCS = Path(__file__).resolve().parents[1] / "docs"


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """A Markdown table."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def spread(values: Sequence[float], scale: float = 1, digits: int = 1) -> str:
    """The mean ± the standard deviation over seeds."""
    if not values:
        return "not measured"
    mean = f"{scale * fmean(values):.{digits}f}"
    return f"{mean} ± {scale * stdev(values):.{digits}f}" if len(values) > 1 else mean


def replace_block(page: Path, name: str, text: str) -> None:
    """Rewrite what stands between `<!-- name -->` and `<!-- /name -->`."""
    start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
    pattern = re.compile(f"{re.escape(start)}.*?{re.escape(end)}", re.DOTALL)
    content, count = pattern.subn(lambda _: f"{start}\n{text}\n{end}", page.read_text("utf-8"))
    if count != 1:
        raise SystemExit(f"{page} must hold {start} and {end} once")
    page.write_text(content, encoding="utf-8")


def render(page: Path, **values: object) -> None:
    """Write a page from its template, which has the same name."""
    loader = FileSystemLoader(Path(__file__).parent / "templates")
    environment = Environment(loader=loader, undefined=StrictUndefined, keep_trailing_newline=True)
    page.write_text(environment.get_template(f"{page.name}.j2").render(values), encoding="utf-8")
    print(f"Wrote {page}")
