"""The exact sketch, checked against the statistics of the rows that it was built on."""

from functools import partial

import pytest
import torch
from torch.nn.functional import one_hot, pad

from retain import Objective, Rows, Task
from retain.core.errors import RetainError
from retain.samplers.sketch import SketchSampler
from retain.sketching import Sketch
from retain.sketching.storage import dequantise, quantise

exact = partial(Sketch.build, epsilon=None)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def table(rows):
    """Three correlated numbers, a constant, a 0/1 column and a one-hot group of four."""
    numbers = torch.randn(rows, 3) @ torch.tensor([[1, 0.8, 0], [0, 0.6, 50], [0, 0, 50]])
    category = torch.multinomial(torch.tensor([0.6, 0.3, 0.08, 0.02]), rows, replacement=True)
    flag = torch.rand(rows, 1) < 0.2
    return torch.cat([numbers, torch.full((rows, 1), 0.1), flag, one_hot(category, 4)], 1)


def images(rows):
    """Mostly blank, with saturated patches."""
    return (torch.randn(rows, 4) @ torch.randn(4, 144) - 1).clamp(0, 1).reshape(rows, 1, 12, 12)


def assert_same_moments(drawn, rows, tolerance):
    mean, deviation = rows.mean(0), rows.std(0).clamp_min(1e-2)
    drawn, rows = (drawn - mean) / deviation, (rows - mean) / deviation
    assert drawn.mean(0).abs().max() < tolerance
    assert (drawn.T.cov() - rows.T.cov()).abs().max() < 2 * tolerance


def test_samples_of_a_table_are_valid_and_have_its_moments():
    rows = table(2000)
    drawn = exact(rows).sample(30_000, seed=0)
    assert ((drawn >= rows.amin(0)) & (drawn <= rows.amax(0))).all()
    assert drawn[:, 4:].unique().tolist() == [0, 1]
    assert (drawn[:, 5:].sum(1) == 1).all()
    assert_same_moments(drawn, rows, 0.05)


def test_a_small_table_keeps_its_full_covariance():
    rows = torch.randn(100, 34) @ torch.randn(34, 34)
    assert_same_moments(exact(rows, torch.arange(100) % 2).sample(30_000), rows, 0.04)


def test_images_keep_their_blank_background_and_sharp_edges():
    rows = images(400)
    drawn = exact(rows, bytes_per_class=4096).sample(2000)
    assert drawn.shape[1:] == rows.shape[1:]
    for value in (0, 1):
        assert abs((drawn == value).float().mean() - (rows == value).float().mean()) < 0.05


def test_separate_regions_stay_separate():
    rows = torch.randn(1000, 2) + 20 * torch.randint(2, (1000, 1))
    assert ((exact(rows).sample(5000) - 10).abs() < 4).float().mean() < 0.01


@pytest.mark.parametrize("budget", [2000, 3001, 8192, 40_000])
def test_the_budget_holds_through_merges(budget):
    sketch = exact(images(300), bytes_per_class=budget).merged(images(300), epsilon=None)
    assert sketch.nbytes == sum(t.numel() * t.element_size() for t in sketch.tensors().values())
    assert sketch.nbytes <= budget


def test_ten_merges_do_not_drift():
    parts = [table(100) + pad(torch.tensor([index / 3]), (0, 8)) for index in range(11)]
    sketch = exact(parts[0], bytes_per_class=2048)
    for seed, part in enumerate(parts[1:]):
        sketch = sketch.merged(part, seed=seed, epsilon=None)
    assert sketch.rows == 1100
    assert sketch.nbytes <= 2048
    assert_same_moments(sketch.sample(30_000), torch.cat(parts), 0.1)


def test_merging_adds_classes_in_proportion_and_leaves_the_old_sketch():
    old = exact(torch.rand(300, 2), torch.full((300,), 7))
    before = old.sample(50, seed=1)
    new = old.merged(torch.rand(100, 2) + 5, torch.full((100,), 2), epsilon=None)
    drawn, labels = new.sample_labelled(400)
    assert (old.classes, new.classes) == ([7], [2, 7])
    assert torch.equal(old.sample(50, seed=1), before)
    assert torch.equal(drawn[:, 0] > 3, labels == 2)
    assert (labels == 2).sum() == 100
    assert 25 < (labels[:200] == 2).sum() < 75


def test_a_new_category_joins_its_group():
    def two_groups(first):
        second = torch.randint(2, first.shape)
        return torch.cat([one_hot(first, 3), one_hot(second, 2)], 1)[:, [0, 1, 3, 4, 2]].float()

    sketch = exact(two_groups(torch.randint(2, (90,)))[:, :4]).widened(5)
    assert (sketch.sample(100)[:, 4] == 0).all()
    drawn = sketch.merged(two_groups(torch.arange(90) % 3), epsilon=None).sample(5000)
    assert (drawn[:, [0, 1, 4]].sum(1) == 1).all()
    assert (drawn[:, [2, 3]].sum(1) == 1).all()
    assert drawn[:, 4].mean() == pytest.approx(1 / 6, abs=0.03)


def test_no_component_is_small_even_with_outliers():
    rows = torch.randn(1050, 4) / torch.rand(1050, 1)
    sizes = exact(rows).mixtures[0].sizes
    assert len(sizes) > 1
    assert sizes.mean() >= 100
    assert sizes.min() >= 10


def test_a_rare_class_is_not_stored():
    rows, labels = torch.randn(201, 20), (torch.arange(201) == 200).long()
    built = exact(rows, labels)
    merged = exact(rows[:200], labels[:200]).merged(rows[200:], labels[200:], epsilon=None)
    for sketch in (built, merged):
        assert (sketch.classes, sketch.rows) == ([0, 1], 201)
        assert min(mixture.sizes.min() for mixture in sketch.mixtures.values()) >= 10
        evidence = torch.cat([sketch.component_means(), sketch.sample(5000)])
        assert torch.cdist(rows[200:], evidence).min() > 1


def test_identical_rows_and_empty_draws():
    sketch = exact(torch.full((300, 3), 2.5))
    assert (sketch.sample(10) == 2.5).all()
    assert sketch.sample(0).shape == (0, 3)


def test_seeds_decide_everything_and_files_round_trip(tmp_path):
    rows = table(300)
    sketch = exact(rows, seed=3)
    exact(rows, seed=3).save(tmp_path / "sketch")
    assert torch.equal(Sketch.load(tmp_path / "sketch").sample(20, 1), sketch.sample(20, 1))
    assert not torch.equal(sketch.sample(20), sketch.sample(20))
    torch.manual_seed(1)
    assert torch.equal(sketch.sample(20), sketch.sample(20, seed=1))


def test_damage_is_reported(tmp_path):
    stored = exact(table(300)).tensors()
    for name, tensor in stored.items():
        missing = {key: value for key, value in stored.items() if key != name}
        damaged = [stored | {name: tensor[None]}, stored | {name: tensor * torch.nan}, missing]
        for tensors in damaged[:2] if name.endswith("groups") else damaged:
            with pytest.raises(RetainError, match="damaged"):
                Sketch.from_tensors(tensors)
    (tmp_path / "text").write_text("not a sketch")
    with pytest.raises(RetainError, match="Cannot read"):
        Sketch.load(tmp_path / "text")


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda rows: exact(rows, bytes_per_class=100), "too small"),
        (lambda rows: exact(rows[:9]), "at least 10 rows"),
        (lambda rows: exact(rows / 0), "NaN"),
        (lambda rows: exact(rows, rows[:, 0]), "integer label"),
        (lambda rows: exact(rows).merged(rows[:, :2], epsilon=None), "shape"),
        (lambda rows: exact(rows).merged(rows, rows[:, 4].long(), epsilon=None), "without labels"),
        (lambda rows: exact(rows).widened(2), "widen"),
    ],
)
def test_misuse_is_explained(misuse, message):
    with pytest.raises(RetainError, match=message):
        misuse(table(50))


@pytest.mark.parametrize(("bits", "steps"), [(4, 7), (8, 127)])
def test_rounding_errs_by_at_most_half_a_step(bits, steps):
    vectors = torch.randn(5, 7)
    error = dequantise(quantise("v", vectors, bits), "v", 5, 7) - vectors
    assert (error.abs() <= vectors.abs().amax(1, keepdim=True) / steps / 2 + 1e-6).all()


@pytest.mark.parametrize(("rows", "keeps_mislabelled"), [(50, False), (400, True)])
def test_a_small_class_is_sampled_only_where_the_old_network_gives_it(rows, keeps_mislabelled):
    torch.manual_seed(0)
    labels = torch.arange(2 * rows) % 2
    inputs = torch.stack([torch.randn(2 * rows), 10.0 * labels + torch.rand(2 * rows)], 1)
    old = torch.nn.Linear(2, 2)  # gives class 1 wherever the first column is positive
    old.load_state_dict({"weight": torch.tensor([[0.0, 0], [1, 0]]), "bias": torch.zeros(2)})
    task = Task(old, Rows(inputs, labels), Objective.classification(2), old_model=old)
    sampler = SketchSampler(epsilon=None)
    sampler.end_task(task)
    sampler.begin_task(task)
    drawn = sampler.draw(task, task.rows)
    assert len(drawn) == 2 * rows
    assert ((drawn[:, 0] > 0) != (drawn[:, 1] > 5)).any() == keeps_mislabelled
