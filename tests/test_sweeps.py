import csv
import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import fmean, stdev

import pytest
import torch

from retain.core.errors import RetainError
from retain.core.outputs import REPORT_FILES, kind_of_file
from retain.experiment.folder import load_checkpoint
from retain.experiment.sweep import job_name
from retain.reporting.report import write_report
from retain.reporting.runs import find_runs
from retain.reporting.summary import group_runs

TRAIN = str(Path(__file__).parents[1] / "train.py")
SWEEP = ("-m", "scenario.steps=5", "hydra.sweep.dir=sweep", "run.progress=false")


def finals(folder="sweep"):
    return {run.folder.name: run.results["final"] for run in find_runs(Path(folder))}


def test_a_sweep_survives_a_failure_names_it_and_repeats_no_job(command_line, capsys):
    with pytest.raises(SystemExit, match=r"alpha=-1.* failed: strategy.alpha=-1 should be"):
        command_line(*SWEEP, "strategy=constraint", "strategy.alpha=-1,1")
    (finished,) = Path("sweep").rglob("results.json")
    written = finished.stat().st_mtime_ns

    capsys.readouterr()
    for failure in Path("sweep").rglob("error.txt"):
        os.utime(failure, (0, 0))  # from an earlier day
    command_line(*SWEEP, "strategy=constraint", "strategy.alpha=3,1")
    assert finished.stat().st_mtime_ns == written
    assert "constraint strategy.alpha=3" in capsys.readouterr().out
    assert len(list(Path("sweep/initial").glob("*.pt"))) == 1


def test_job_names_are_distinct_and_stay_inside_the_sweep():
    overrides = (["data.path=../a/b"], ["data.path=../a_b"], ["a=" + "x" * 300], ["a=" + "x" * 301])
    names = {job_name(each) for each in overrides}
    assert len(names) == 4
    assert all("/" not in name and len(name) < 200 for name in names)
    assert job_name(["b=1", "a=2"]) == job_name(["a=2", "run.progress=false", "launcher=x", "b=1"])


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_launchers_give_the_same_results_as_one_process(command_line, launcher):
    command_line(*SWEEP, "seed=0,1")
    arguments = [*SWEEP, "seed=0,0,1", f"launcher={launcher}", "hydra.sweep.dir=launched"]
    subprocess.run([sys.executable, TRAIN, *arguments], check=True, timeout=200)
    assert sorted(finals("launched").values()) == sorted(finals().values())
    assert len(finals()) == 2


def test_optuna_searches_on_validation_rows_only(command_line):
    search = ("search=optuna", "hydra.sweeper.n_trials=3", "optimizer.lr=interval(0.001,0.05)")
    command_line(*SWEEP, *search)
    assert {run.settings["eval.split"] for run in find_runs(Path("sweep"))} == {"validation"}
    best = Path("sweep/optimization_results.yaml").read_text()
    assert f"best_value: {max(finals().values())}" in best
    with pytest.raises(SystemExit, match="must not tune on the test set"):
        command_line(*SWEEP, *search, "eval.split=test", "hydra.sweep.dir=leaky")
    assert not finals("leaky")


@pytest.fixture
def slurm_job(monkeypatch):
    """As inside sbatch, with one task."""
    values = {"NTASKS": 1, "NNODES": 1, "JOB_ID": 1, "PROCID": 0, "LOCALID": 0, "NODEID": 0}
    for name, value in values.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))


def test_two_ddp_ranks_train_as_one_process_does(train, tmp_path, slurm_job):
    (tmp_path / "ranked.py").write_text(
        "import torch\n"
        "from retain.strategies.sampling import Sampling\n"
        "class Recorded(Sampling):\n"
        "    def end_task(self, task):\n"
        "        super().end_task(task)\n"
        "        rank = torch.distributed.get_rank() if torch.distributed.is_initialized() else 9\n"
        "        state = [task.model.state_dict(), self.sampler.kept]\n"
        "        torch.save(state, f'task{task.index}-rank{rank}.pt')\n"
    )
    overrides = "strategy._target_=ranked.Recorded scenario.steps=150 optimizer.lr=0.005"
    alone = train(overrides)
    arguments = [
        *overrides.split(),
        "hardware=ddp",
        "hardware.accelerator=cpu",
        "hydra.run.dir=ddp",
    ]
    subprocess.run([sys.executable, TRAIN, *arguments], check=True, timeout=200)

    def state(name):
        return torch.load(f"{name}.pt", weights_only=True)

    torch.testing.assert_close(state("task1-rank0"), state("task1-rank1"), rtol=0, atol=0)
    torch.testing.assert_close(state("task0-rank0")[0], state("task0-rank9")[0], rtol=0, atol=2e-3)
    saved = load_checkpoint(Path("ddp/checkpoint.pt"))["model"]
    torch.testing.assert_close(saved, state("task1-rank1")[0], rtol=0, atol=0)
    together = json.loads(Path("ddp/results.json").read_text())
    assert together["final"] == pytest.approx(alone["final"], abs=0.015)
    assert together["samples"] == alone["samples"]


def test_a_ranks_error_is_one_line():
    overrides = "hardware=ddp hardware.accelerator=cpu data=diabetes optimizer=sgd optimizer.lr=1e6"
    command = [sys.executable, TRAIN, *overrides.split(), "run.progress=false"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.stderr.splitlines()[-1].startswith("error: the loss became non-finite")
    assert "Traceback" not in done.stderr


def test_the_report_averages_over_seeds_and_nothing_else(train, tmp_path):
    quick = "scenario.steps=5 strategy=backward_query"
    scores = [train(f"{quick} seed={seed}", f"runs/{seed}")["final"] for seed in range(3)]
    train(f"{quick} seed=0", "runs/repeat")
    train(f"{quick} optimizer.lr=0.1", "runs/faster")
    write_report(tmp_path / "runs")
    assert {kind_of_file(tmp_path / "runs" / name) for name in REPORT_FILES} == {"report"}
    with (tmp_path / "runs/summary.csv").open() as file:
        slow, fast = csv.DictReader(file)
    assert (slow["setting"], slow["seeds"]) == ("backward_query optimizer.lr=0.001", "3")
    assert float(slow["final_mean"]) == pytest.approx(fmean(scores))
    assert float(slow["final_stderr"]) == pytest.approx(stdev(scores) / 3**0.5)
    assert (fast["seeds"], fast["final_stderr"]) == ("1", "")
    page = (tmp_path / "runs/report.html").read_text()
    assert page.count('src="data:image/png') == page.count("src=") == 7
    with (tmp_path / "runs/seeds.csv").open() as file:
        last = [float(row["last_accuracy"]) for row in csv.DictReader(file)][:3]
    assert last == [run.results["last_accuracy"] for run in find_runs(tmp_path / "runs")[:3]]
    cell = rf"{100 * fmean(last):.1f} $\pm$ {100 * stdev(last):.1f}\%"
    row = rf"backward\_query optimizer.lr=0.001 & 3 & {cell} & "
    assert row in (tmp_path / "runs/table.tex").read_text()
    assert "classes seen" in (tmp_path / "runs/figures/accuracy.svg").read_text()
    assert f"torch&nbsp;{torch.__version__.split('+')[0]}" in page


def test_the_report_names_every_difference_and_plots_other_problems_apart(train, tmp_path):
    train("scenario.steps=1 strategy=finetune optimizer.lr=0.1", "runs/a")
    train("scenario.steps=1 strategy=constraint", "runs/b")
    assert [group.label for group in group_runs(find_runs(tmp_path / "runs"))] == [
        "finetune optimizer.lr=0.1",
        "constraint optimizer.lr=0.001",
    ]
    train("scenario.steps=1 strategy=finetune scenario.kind=task", "runs/c")
    write_report(tmp_path / "runs")
    assert "scenario.kind=task: test accuracy" in (tmp_path / "runs/report.html").read_text()


def test_a_users_text_stays_text_in_the_report(train, tmp_path):
    train("scenario.steps=1 +note='=<script>$\\x$'", "runs/a")
    train("scenario.steps=1 +note=plain", "runs/b")
    write_report(tmp_path / "runs")
    assert "<script>" not in (tmp_path / "runs/report.html").read_text()
    escaped = r"=\textless{}script\textgreater{}\$\textbackslash{}x\$"
    assert escaped in (tmp_path / "runs/table.tex").read_text()
    with (tmp_path / "runs/summary.csv").open() as file:
        assert next(csv.DictReader(file))["note"].startswith("'=")


def test_a_folder_without_runs_is_an_error(tmp_path):
    with pytest.raises(RetainError, match="no finished run"):
        write_report(tmp_path)


def test_jobs_are_named_by_what_differs_and_are_found_again(command_line):
    (old := Path("sweep", job_name(["seed=2", "scenario.steps=5", "strategy=frozen"]))).mkdir(
        parents=True
    )
    command_line(*SWEEP, "seed=0,2", "strategy=frozen")
    command_line(*SWEEP, "seed=0", "strategy=frozen,finetune")
    names = {name.rpartition("-")[0] for name in finals() if name != old.name}
    assert (names, len(finals())) == ({"seed=0", "strategy=finetune"}, 3)


@pytest.mark.parametrize("name", ["données.csv", "my rows (1), final.csv"])
def test_a_files_name_needs_no_quotes(command_line, name):
    Path(name).write_text(
        "x,année\n" + "".join(f"{n % 7},{'ab'[n % 2]}\n" for n in range(60)), "utf-8"
    )
    table = ("data=table", f"data.path={name}", "data.target=année", "strategy=finetune")
    command_line(*table, "scenario.steps=1", "hydra.run.dir=résultats")
    assert find_runs(Path("résultats"))[0].settings["data.path"] == name


def test_the_train_command_starts_plain_ddp(slurm_job):
    Path("retain_command.py").write_text("from retain.cli import main\nmain()\n")
    overrides = "hardware=ddp hardware.strategy=ddp hardware.accelerator=cpu hydra.run.dir=ddp"
    command = [sys.executable, "retain_command.py", "train", *overrides.split()]
    done = subprocess.run(
        [*command, "data=gaussians", "strategy=finetune", "scenario.steps=2"],
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert (done.returncode, done.stdout.count("Results are in")) == (0, 1), done.stderr
    assert len(list(Path("ddp").glob("events.*"))) == 1


def test_launching_mistakes_and_a_killed_worker_get_one_line(command_line, monkeypatch):
    from joblib import Parallel
    from joblib.externals.loky.process_executor import TerminatedWorkerError

    def killed(*_):
        raise TerminatedWorkerError("SIGKILL(-9)")

    with pytest.raises(SystemExit, match="not with hardware=ddp"):
        command_line(*SWEEP, "launcher=joblib", "hydra.launcher.n_jobs=1", "hardware=ddp")
    monkeypatch.setattr(Parallel, "__call__", killed)
    with pytest.raises(SystemExit, match="a worker was killed"):
        command_line(*SWEEP, "launcher=joblib")
