import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import retain

ROOT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]


def call(*command, **options):
    return subprocess.run(command, check=True, timeout=200, **options)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_installed_command_trains_fits_and_updates_outside_the_checkout(tmp_path, source):
    project = tmp_path / "project"
    for folder in ("src", "conf"):
        shutil.copytree(
            ROOT / folder, project / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, project)
    if source == "wheel":
        call(*PIP, "wheel", *OFFLINE, "--wheel-dir", "dist", project)
        (requirement,) = Path("dist").glob("*.whl")
    else:
        git = ["git", "-C", project, "-c", "user.name=test", "-c", "user.email=test@example.com"]
        for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Test"]):
            call(*git, *arguments)
        requirement = f"git+{project.as_uri()}"
    call(*PIP, "install", *OFFLINE, "--target", "site", requirement)
    shutil.rmtree(project)

    # A change to the installed copy shows that the command reads that copy.
    Path("site/retain/conf/strategy/sampling.yaml").write_text(
        Path("site/retain/conf/strategy/sampling.yaml")
        .read_text()
        .replace("share: null", "share: 0.4")
    )
    arguments = ["train", "strategy=sampling", "scenario.steps=5", "hydra.run.dir=run"]
    call("site/bin/retain", *arguments, env=os.environ | {"PYTHONPATH": "site"})
    assert json.loads(Path("run/settings.json").read_text())["strategy"]["share"] == 0.4
    assert json.loads(Path("run/results.json").read_text())["kept_bytes"] > 0
    for name, first in (("old", 0), ("new", 2)):
        rows = [f"{first + n % 2 + n / 1000},class {first + n % 2}" for n in range(40)]
        Path(f"{name}.csv").write_text("\n".join(["x,y", *rows]))
    for line in ("fit old.csv --target y -o v1", "update v1 new.csv -o v2"):
        call(
            "site/bin/retain",
            *line.split(),
            "training.steps=20",
            env=os.environ | {"PYTHONPATH": "site"},
        )
    assert len(retain.load("v2").classes) == 4
    assert Path("site/retain/data/ionosphere.csv").exists()
    assert Path("site/retain/reporting/report.html.j2").exists()


def test_help_loads_neither_torch_nor_lightning():
    command = [sys.executable, "-X", "importtime", ROOT / "train.py", "--help"]
    done = call(*command, capture_output=True, text=True)
    assert "strategy: agem, backward_query" in done.stdout
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "hydra" in loaded
    assert not loaded & {"torch", "lightning"}
