"""The docs' code, the notebooks and the scripts' quick modes. `make test-docs` runs these.

A page's `bash` and `python` blocks run in order in an empty folder. A block opened as
`python NAME.py` is saved under that name. `sh` blocks, which install or take long, do not run.
"""

import importlib
import os
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import retain

pytestmark = pytest.mark.docs
ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(bash|python)(?: (\S+))?\n(.*?)^```", re.DOTALL | re.MULTILINE)


def each(name, paths):
    return pytest.mark.parametrize(name, paths, ids=lambda path: path.name)


@pytest.fixture(autouse=True)
def commands_on_path(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


@each("page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))])
def test_a_pages_code_runs(page):
    python = ""  # neighbouring Python blocks share their names
    for language, name, code in [*BLOCK.findall(page.read_text("utf-8")), ("bash", "", "true")]:
        if name:
            Path(name).write_text(code, "utf-8")
        elif language == "python":
            python += code
        else:
            subprocess.run([sys.executable, "-c", python], check=True, timeout=300)
            subprocess.run(["bash", "-euc", code], check=True, timeout=300)
            python = ""


@each("page", PAGES)
def test_a_pages_links_lead_somewhere(page):
    for path, _, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)(#([^)]+))?\)", page.read_text("utf-8")
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
            slugs += [f"{slug}-1" for slug in slugs if slugs.count(slug) > 1]
            assert anchor in slugs, f"{path}#{anchor}"


def test_the_reference_is_current_and_explains_every_name_and_setting(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    page = importlib.import_module("reference").page()
    assert page == (ROOT / "docs/reference.md").read_text("utf-8"), "run scripts/reference.py"
    assert all(f"### `retain.{name}`" in page for name in retain.__all__)
    assert re.findall(r"^\| `[^|]*` \|(?: `[^|]*` \|)?  \|$", page, re.MULTILINE) == []


@each("notebook", sorted(ROOT.glob("notebooks/*.ipynb")))
def test_a_notebook_runs(notebook):
    executed = NotebookClient(nbformat.read(notebook, 4), timeout=300).execute()
    assert any(cell.get("outputs") for cell in executed.cells)


def test_the_papers_page_is_rebuilt_in_quick_mode():
    command = [sys.executable, ROOT / "scripts/reproduce.py", "quick", "--quick"]
    subprocess.run(command, check=True, timeout=600)
    page = Path("quick/papers.md").read_text("utf-8")
    figures = re.findall(r"\]\((figures/.*?)\)", page)
    assert figures == re.findall(
        r"\]\((figures/.*?)\)", (ROOT / "docs/papers.md").read_text("utf-8")
    )
    assert all(Path("quick", figure).exists() for figure in figures)
