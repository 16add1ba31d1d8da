"""The class-incremental protocol: tasks, measures, recipes, images and a run's model."""

import math
from functools import partial

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn
from torch.optim import lr_scheduler

from retain.core.errors import RetainError
from retain.core.objective import Objective
from retain.core.packing import pack, packed_with, unpack
from retain.core.rows import Rows
from retain.data.augmentation import CropFlip
from retain.data.dataset import Dataset
from retain.data.scenarios import task_sequence
from retain.experiment.assembly import assemble
from retain.experiment.run import load_model
from retain.experiment.settings import ExperimentSettings
from retain.models.resnet import resnet18
from retain.strategies.references import Finetune
from retain.training.configuration import compose
from retain.training.learner import Learner
from retain.training.scenario import Scenario
from retain.training.schedule import Plan, Stage

IMAGES = f"data._target_={__name__}.images strategy=finetune scenario.steps=3 eval.every=null"


def images():
    """Six classes, told by their brightness, with 1 to 6 test rows each."""

    def rows(labels):
        noise = torch.randint(50, (len(labels), 3, 4, 4))
        return Rows((40 * labels.view(-1, 1, 1, 1) + noise).byte(), labels)

    test = torch.arange(6).repeat_interleave(torch.arange(1, 7))
    return Dataset(rows(torch.arange(48) % 6), rows(test), 6, class_names=list("abcdef"))


def learner_for(overrides):
    return assemble(ExperimentSettings.parse(compose(f"{IMAGES} {overrides}".split())))


@pytest.mark.parametrize(
    ("settings", "groups"),
    [
        ({"first": 3, "increment": 2}, [[0, 1, 2], [3, 4], [5]]),
        ({"increment": 3, "class_order": [5, 4, 3, 2, 1, 0]}, [[5, 4, 3], [2, 1, 0]]),
        ({"first": 2, "tasks": 3, "class_order": list("fabcde")}, [[5, 0], [1, 2], [3, 4]]),
        ({"tasks": 1, "class_order": 1993}, [np.random.RandomState(1993).permutation(6).tolist()]),
    ],
)
def test_tasks_get_the_classes_asked_for(settings, groups):
    scenario = task_sequence(dataset=images(), seed=0, **settings)
    assert scenario.task_classes == groups
    for stage, group in zip(scenario.stages, groups, strict=True):
        assert {*stage.train.targets.tolist()} == {*stage.test.targets.tolist()} == {*group}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"first": 7, "increment": 1}, "more than the data's 6"),
        ({"first": 6}, "leaves 0 classes"),
        ({"class_order": [0, 1, 2, 3, 4, 4]}, "each of the 6 classes once"),
        ({"class_order": list("abcdez")}, "has 'z'"),
        ({"increment": 2, "by": "rotation"}, "do not apply"),
    ],
)
def test_an_impossible_split_is_refused(settings, message):
    with pytest.raises(RetainError, match=message):
        task_sequence(dataset=images(), seed=0, **settings)


@pytest.mark.parametrize("kind", ["class", "domain", "task"])
def test_one_split_gives_one_scenario_whether_cut_by_classes_or_by_parts(kind):
    data = images()
    parted = Dataset(data.train, data.test, 6, data.train.targets // 2, data.test.targets // 2)
    one, other = (task_sequence(dataset=d, seed=0, tasks=3, kind=kind) for d in (data, parted))
    assert one.classes == other.classes == (2 if kind == "domain" else 6)
    assert one.task_classes == other.task_classes == [[0, 1], [2, 3], [4, 5]]
    for first, second in zip(one.stages, other.stages, strict=True):
        assert torch.equal(first.test.targets, second.test.targets)


def test_the_measures_are_those_of_the_loaded_model(train, tmp_path):
    results = train(f"{IMAGES} scenario.first=4 scenario.increment=1 strategy=joint")
    stages = learner_for("scenario.tasks=1").scenario.stages
    test = stages[0].test
    right = load_model(tmp_path / "run")(test.inputs / 255).argmax(1) == test.targets
    assert results["last_accuracy"] == pytest.approx(right.float().mean().item())
    assert results["last_accuracy"] != pytest.approx(results["final"])
    by_class = [right[test.targets == label].float().mean().item() for label in range(6)]
    assert results["class_accuracy"] == pytest.approx(by_class)
    sizes, matrix = [10, 5, 6], results["matrix"]
    pooled = [np.average(matrix[n][: n + 1], weights=sizes[: n + 1]) for n in range(3)]
    assert results["average_incremental_accuracy"] == pytest.approx(np.mean(pooled))
    assert results["task_classes"] == [[0, 1, 2, 3], [4], [5]]
    assert results["forward_transfer"] is None
    (event,) = EventAccumulator(str(tmp_path / "run")).Reload().Scalars("result/last_accuracy")
    assert event.value == pytest.approx(results["last_accuracy"])


@pytest.mark.parametrize("strategy", ["icarl", "combine", "streaming_lda"])
def test_a_loaded_model_predicts_as_its_strategy_does(train, tmp_path, strategy):
    results = train(f"{IMAGES} strategy={strategy}")
    test = learner_for("scenario.tasks=1").scenario.stages[0].test
    model = load_model(tmp_path / "run")
    right = model(test.inputs / 255).argmax(1) == test.targets
    assert right.float().mean().item() == pytest.approx(results["last_accuracy"])
    assert not torch.equal(model(test.inputs / 255), model.network(test.inputs / 255))


@pytest.mark.parametrize(
    ("name", "options", "interval"),
    [
        ("MultiStepLR", {"milestones": [1, 3]}, "epoch"),
        ("CosineAnnealingLR", {}, "epoch"),
        ("OneCycleLR", {"max_lr": 0.5}, "step"),
        ("ReduceLROnPlateau", {"patience": 0, "threshold": 0.9}, "epoch"),
    ],
)
def test_a_scheduler_trains_as_in_a_plain_loop_and_resumes(name, options, interval):
    torch.manual_seed(0)
    rows, start = Rows(torch.randn(12, 3), torch.arange(12) % 2), nn.Linear(3, 2).state_dict()
    node = {"_target_": f"torch.optim.lr_scheduler.{name}", "interval": interval, **options}
    scenario = Scenario([Stage(rows, Plan(4, epochs=4, shuffle=False, scheduler=node))], 2)
    make_optimizer = partial(torch.optim.SGD, lr=0.3, momentum=0.5)

    def fresh():
        (model := nn.Linear(3, 2)).load_state_dict(start)
        return Learner(model, Finetune(), scenario, Objective.classification(2), make_optimizer)

    model = fresh().model
    optimizer = make_optimizer(model.parameters())
    length = {"CosineAnnealingLR": {"T_max": 4}, "OneCycleLR": {"total_steps": 12}}.get(name, {})
    scheduler = getattr(lr_scheduler, name)(optimizer, **options, **length)
    for step in range(12):
        batch = rows[step % 3 * 4 : step % 3 * 4 + 4]
        optimizer.zero_grad()
        (loss := nn.functional.cross_entropy(model(batch.inputs), batch.targets)).backward()
        optimizer.step()
        if interval == "step" or step % 3 == 2:
            scheduler.step(*[loss.item()] * (name == "ReduceLROnPlateau"))

    stopped, resumed = fresh(), fresh()
    for _ in range(3):
        stopped.train_chunk()
    resumed.restore(stopped.snapshot())
    resumed.run()
    torch.testing.assert_close(resumed.model.state_dict(), model.state_dict())


def test_the_first_task_has_its_own_recipe():
    recipe = "first_task.epochs=2 first_task.lr=0.5 first_task.batch_size=6 scheduler=cosine"
    learner = learner_for(f"{recipe} first_task.weight_decay=0.1 scenario.batch_size=8")
    decays = []
    learner.run(lambda: decays.append(learner.optimizer.param_groups[0]["weight_decay"]))
    half = 0.5 * (1 + math.cos(math.pi / 2)) / 2
    assert learner.scalars == [
        (24, "train/lr", 0.5),
        (48, "train/lr", half),
        (72, "train/lr", 1e-3),
    ]
    assert decays == [0.1, 0.1, 0]


def test_a_checkpoint_stands_in_for_the_first_task(train, tmp_path):
    trained = train(f"{IMAGES} first_task.steps=30", "trained")
    given = train(f"{IMAGES} first_task.checkpoint=trained/first_task.pt", "given")
    assert given["matrix"] == trained["matrix"]
    with pytest.raises(RetainError, match="has learned later tasks"):
        learner_for("first_task.checkpoint=trained/checkpoint.pt")
    with pytest.raises(RetainError, match="learned the classes"):
        learner_for("first_task.checkpoint=trained/first_task.pt scenario.first=2")

    head = nn.Linear(48, 2)
    torch.save({f"layers.0.{key}": value for key, value in head.state_dict().items()}, "head.pt")
    order = "scenario.first=2 scenario.class_order=[4,1,0,2,3,5]"
    learner = learner_for(f"model=linear first_task.checkpoint=head.pt {order}")
    learner.train_chunk()
    assert torch.equal(learner.model.layers[0].weight[[4, 1]], head.weight)


@pytest.mark.parametrize(("hold", "steps"), [("true", 3), ("false", 6)])
def test_batch_norm_is_held_or_not(hold, steps):
    learner = learner_for(f"model=cnn model.batch_norm=true hold_batch_norm={hold}")
    learner.run()
    assert learner.model[1].num_batches_tracked == steps


@pytest.mark.parametrize("strategy", ["strategy=replay", "strategy=sampling sampler=old_inputs"])
def test_new_and_replayed_images_are_augmented_afresh_and_test_images_never(strategy):
    learner = learner_for(f"{strategy} augment=crop_flip augment.padding=1 scenario.batch_size=24")
    met = {True: [], False: []}
    learner.model.register_forward_pre_hook(lambda model, given: met[model.training].extend(given))
    learner.run()
    steps = torch.stack(met[True][3:])  # of the second task, each with all new and all old rows
    for rows in steps.split(24, dim=1):
        assert len(rows.flatten(0, 1).unique(dim=0)) > 2 * 24
    tests = torch.cat([stage.test.inputs for stage in learner.scenario.stages])
    assert torch.equal(met[False][-1], tests / 255)
    assert learner.scenario.stages[0].train.inputs.dtype == torch.uint8


def test_crop_flip_gives_every_shift_and_mirror_image_and_nothing_else():
    torch.manual_seed(0)
    image = torch.rand(2, 3, 4)
    padded = nn.functional.pad(image, [1] * 4)
    crops = [padded[:, top : top + 3, left : left + 4] for top in range(3) for left in range(3)]
    possible = torch.stack([*crops, *(crop.flip(-1) for crop in crops)])
    drawn = CropFlip(padding=1)(image.expand(400, -1, -1, -1))
    assert torch.equal(drawn.unique(dim=0), possible.unique(dim=0))


def test_normalised_colour_images_are_stored_as_bytes_even_if_they_are_dim():
    torch.manual_seed(0)
    mean, std = torch.tensor([[0.49, 0.48, 0.45], [0.25, 0.24, 0.26]])[..., None, None]
    dim, bright = ((torch.randint(9, top, (5, 3, 8, 8)) / 255 - mean) / std for top in (99, 256))
    kept = packed_with(pack(dim), bright)
    assert kept["inputs"].dtype == torch.uint8
    torch.testing.assert_close(unpack(kept), torch.cat([dim, bright]))
    assert pack(torch.tensor([[0, 16, 240]]) / 255)["inputs"].tolist() == [[0, 16, 240]]
    assert torch.equal(unpack(pack(dim.flatten().sin() * 1e-7)), dim.flatten().sin() * 1e-7)


@pytest.mark.parametrize(("shape", "kernel"), [([1, 8, 8], 3), ([3, 72, 72], 7)])
def test_resnet18_suits_the_images(shape, kernel):
    with torch.device("meta"):
        model = resnet18(shape, 5)
        assert model(torch.empty(2, *shape)).shape == (2, 5)
    assert model.conv1.kernel_size == (kernel, kernel)
