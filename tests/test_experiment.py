import json
from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata

from retain.core.errors import RetainError
from retain.core.networks import reset_weights
from retain.data.bundled import diabetes, digits
from retain.experiment.settings import ExperimentSettings
from retain.models.mlp import MLP
from retain.training.configuration import CONF_FOLDER, compose

QUICK = "scenario.steps=20"


def test_sampling_nearly_matches_joint_training_on_the_default_data(train):
    sampling, joint, finetune = (
        train(f"strategy={name}", name) for name in ("sampling", "joint", "finetune")
    )
    assert sampling["final"] >= joint["final"] - 0.03
    assert sampling["final"] >= finetune["final"] + 0.30
    assert finetune["forgetting"] > 0.9
    assert finetune["kept_bytes"] == 0 < sampling["kept_bytes"] < joint["kept_bytes"]


@pytest.mark.parametrize(
    "path", sorted(Path(CONF_FOLDER).glob("experiment/*.yaml")), ids=lambda p: p.stem
)
def test_strategy_and_sampler_apply_on_top_of_every_experiment(path):
    overrides = [f"experiment={path.stem}", "strategy=sampling", "sampler=uniform"]
    settings = ExperimentSettings.parse(compose(overrides))
    assert settings.strategy["sampler"]["_target_"].endswith("Uniform")
    for model in ("linear", "mlp", "cnn"):
        alone = compose([f"model={model}"])["model"]
        assert compose([*overrides, f"model={model}"])["model"] == alone


@pytest.mark.parametrize(
    ("overrides", "tasks"),
    [
        ("experiment=linear optimizer.lr=0.1", 2),
        ("experiment=ionosphere strategy=backward_query", 2),
        ("model=cnn model.batch_norm=true hardware.precision=bf16", 2),
        ("scenario=tasks scenario.kind=domain strategy=replay strategy.buffer_per_class=5", 5),
        ("scenario=tasks scenario.kind=task strategy=lwf", 5),
        ("scenario.by=permutation scenario.tasks=3 strategy=combine strategy.share=0.4", 3),
        ("scenario.tasks=1 scenario.anneal=true", 1),
    ],
)
def test_scenarios_and_models_learn_their_last_task(train, overrides, tasks):
    results = train(f"scenario.steps=60 optimizer.lr=0.01 {overrides}")
    assert torch.tensor(results["matrix"]).shape == (tasks, tasks)
    assert results["matrix"][-1][-1] > 0.7
    assert (results["forgetting"] is None) == (tasks == 1)


def network_in(folder, *shape):
    model = MLP(*shape, [128])
    model.load_state_dict(torch.load(folder / "checkpoint.pt", weights_only=True)["model"])
    return model.requires_grad_(False)


def test_scores_are_those_of_the_saved_network(train, tmp_path):
    results, data = train(f"{QUICK} data=diabetes", "rmse"), diabetes()
    errors = network_in(tmp_path / "rmse", [10], 1)(data.test.inputs) - data.test.targets
    expected = [errors[data.test_parts == part].square().mean().sqrt() for part in (0, 1)]
    assert (results["metric"], results["matrix"][-1]) == (
        "rmse",
        pytest.approx(list(map(float, expected))),
    )

    results, test = train(f"{QUICK} scenario.kind=task", "task"), digits().test
    logits, old = network_in(tmp_path / "task", [64], 10)(test.inputs), test.targets < 5
    right = torch.where(old, logits[:, :5].argmax(1), 5 + logits[:, 5:].argmax(1)) == test.targets
    assert results["matrix"][-1] == pytest.approx([right[s].numpy().mean() for s in (old, ~old)])


def test_frozen_scores_the_same_before_and_after(train):
    before, after = train(f"{QUICK} strategy=frozen")["matrix"]
    assert before == after


@pytest.mark.parametrize(("kind", "rows"), [("class", 10 * 7), ("domain", 2 * 7)])
def test_replay_stays_within_its_buffer(train, kind, rows):
    overrides = f"scenario=tasks scenario.kind={kind} strategy=replay strategy.buffer_per_class=7"
    assert train(f"{overrides} {QUICK}")["kept_bytes"] == rows * (64 * 4 + 4)


def test_a_stream_is_scored_every_so_many_samples(train):
    overrides = "scenario=stream scenario.initial_epochs=2 scenario.length=205 optimizer=sgd"
    results = train(f"{overrides} eval.every=10 strategy=backward_query")
    assert results["stream"]["count"] == 21  # and once at the end
    assert results["stream"]["initial"] == results["matrix"][0][0]
    assert results["stream"]["min"] <= results["final"] <= results["stream"]["max"]
    assert results["engine"] == "fused"


@pytest.mark.parametrize(
    ("overrides", "warned"),
    [
        ("strategy=constraint", True),
        ("strategy=backward_query", True),
        ("strategy=constraint data=ionosphere", False),
        ("strategy=sampling", False),
    ],
)
def test_strategies_that_cannot_protect_old_classes_say_so(command_line, capsys, overrides, warned):
    command_line(*overrides.split(), QUICK)
    output = capsys.readouterr().out
    assert ("will not protect old classes" in output) == warned
    assert all(word in output for word in ("before", "after", "forgetting", "bytes kept"))


def test_tensorboard_finds_curves_pictures_and_hparams(train, tmp_path):
    results = train(f"{QUICK} optimizer.lr=0.02")
    events = EventAccumulator(str(tmp_path / "run")).Reload()
    assert {"train/loss", "accuracy/mean", "accuracy/task_2"} <= set(events.Tags()["scalars"])
    steps = [event.step for event in events.Scalars("accuracy/task_1")]
    assert steps == sorted(set(steps))
    assert (steps[0], steps[-1]) == (20 * 64, 2 * 20 * 64)
    assert events.Scalars("result/final")[0].value == pytest.approx(results["final"])
    assert events.Tags()["images"] == ["samples"]
    (content,) = events.PluginTagToContent("hparams").values()
    hparams = metadata.parse_session_start_info_plugin_data(content).hparams
    assert hparams["strategy"].string_value == "sampling"
    assert hparams["optimizer.lr"].number_value == 0.02


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("strategy=samplng", "there is no strategy/samplng; choose from agem, backward_query"),
        ("optimizer.rate=1", "optimizer.rate is not a setting"),
        ("strategy=constraint strategy.alpha=-1", "strategy.alpha=-1 should be greater than or"),
        ("strategy.share=2", "strategy.share=2 should be less than or equal to 1"),
        ("sampler.bytes_per_class=lots", "sampler.bytes_per_class=lots should be a valid integer"),
        ("model.hidden=[4,0]", "model.hidden.1=0 should be greater than 0"),
        ("model.activation=gelu", "model.activation=gelu should be 'relu'"),
        ("+model.depth=3", "model.depth is not a setting"),
        ("optimizer.lr=fast", "optimizer.lr=fast should be a number"),
        ("optimizer=sgd optimizer.momentum=-1", "optimizer: Invalid momentum"),
        ("engine=turbo", "engine=turbo should be 'auto'"),
        ("eval.every=0", "eval.every=0 should be greater than 0 or 'auto'"),
        ("seed=-1", "seed=-1 should be"),
        ("seed=1,2", "--multirun"),
        ("seed=[", "cannot read seed=["),
        ("scenario.tasks=11", "more than the data's 10 classes"),
        ("scenario.tasks=6 scenario.kind=task", "needs two classes in each task"),
        ("objective.loss=squared_error objective.low=1", "must be below objective.high"),
        ("strategy=distance +strategy.share=0.3", "strategy.share is not a setting"),
        ("strategy=custom", "strategy._target_"),
        ("model=custom model._target_=nowhere.Net", "No module named 'nowhere'"),
        ("model=custom model._target_=torch.nn.Flatten", "the data needs [10]"),
        ("model=cnn data=ionosphere", "model=cnn needs images"),
        ("data=diabetes strategy=backward_query", "cannot do regression"),
        ("data=diabetes scenario.kind=task", "regression has no classes"),
        ("data=diabetes optimizer=sgd optimizer.lr=1e6", "the loss became non-finite in task 1"),
        ("hardware=gpu hardware.devices=99", "asks for 99 CUDA GPU(s)"),
        ("hardware=ddp scenario=stream", "DDP cannot run a single-sample stream"),
    ],
)
def test_a_mistake_gets_one_line(command_line, tmp_path, overrides, message):
    with pytest.raises(SystemExit) as stop:
        command_line(*overrides.split(), "run.progress=false")
    assert message in stop.value.code
    assert "\n" not in stop.value.code
    assert not list(tmp_path.rglob("results.json"))


def test_a_users_model_is_found_beside_them(train, tmp_path):
    (tmp_path / "my_network.py").write_text(
        "from torch import nn\n"
        "def net(outputs, width):\n"
        "    return nn.Sequential(nn.Flatten(), nn.Linear(64, width), nn.Linear(width, outputs))\n"
    )
    train(f"{QUICK} model=custom model._target_=my_network.net +model.width=3")
    weights = torch.load(tmp_path / "run" / "checkpoint.pt", weights_only=True)["model"]
    assert weights["2.weight"].shape == (10, 3)


def test_a_finished_folder_is_left_alone_and_other_settings_are_refused(train, tmp_path):
    def contents():
        return {p: p.read_bytes() for p in (tmp_path / "run").rglob("[!.]*") if p.is_file()}

    first, files = train(QUICK), contents()
    assert train(f"{QUICK} run.checkpoint_seconds=1") == first
    with pytest.raises(RetainError, match="holds a run with strategy=sampling, not finetune"):
        train(f"{QUICK} strategy=finetune")
    assert contents() == files
    assert json.loads(files[tmp_path / "run" / "results.json"]) == first


def test_a_finished_run_is_not_served_for_a_table_that_has_changed(train, tmp_path):
    rows = "".join(f"{number},{'ab'[number % 2]}\n" for number in range(60))
    (tmp_path / "rows.csv").write_text(f"x,y\n{rows}")
    overrides = "data=table data.path=rows.csv data.target=y strategy=finetune scenario.steps=1"
    assert train(overrides) == train(f"{overrides} hardware.threads=1")
    (tmp_path / "rows.csv").write_text(f"x,y\n{rows}7,a\n")
    with pytest.raises(RetainError, match=r"rows\.csv has changed"):
        train(overrides)


def test_the_curve_ends_on_what_is_served_after_the_task(train, tmp_path):
    results = train("strategy=distance scenario.steps=20 eval.every=64")  # it refits the head
    curve = json.loads((tmp_path / "run/curve.json").read_text())
    assert curve[-1] == [results["samples"], results["matrix"][-1]]
    assert curve[-2][0] < curve[-1][0]


def test_a_users_own_events_are_left_in_the_folder(train, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/events.out.tfevents.1.theirs").touch()
    train("scenario.steps=1 strategy=finetune")
    assert (tmp_path / "run/events.out.tfevents.1.theirs").exists()


def test_fresh_weights_spare_frozen_layers_and_never_skip_a_parameter():
    model = torch.nn.Sequential(torch.nn.Linear(2, 2).requires_grad_(False), torch.nn.Linear(2, 2))
    before = [layer.weight.clone() for layer in model]
    reset_weights(model)
    assert [torch.equal(layer.weight, old) for layer, old in zip(model, before, strict=True)] == [
        True,
        False,
    ]
    model.scale = torch.nn.Parameter(torch.ones(1))
    with pytest.raises(RetainError, match=r"Sequential\.reset_parameters"):
        reset_weights(model)
