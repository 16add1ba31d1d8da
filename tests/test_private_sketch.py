"""The private sketch: its accounting, what it hides, and what it still knows."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from scipy.stats import kstest, norm
from torch.nn.functional import one_hot

import retain
from retain import Objective, RetainError, Rows, Sketch, Task
from retain.samplers.sketch import SketchSampler
from retain.sketching import accounting, reservoir
from retain.sketching.accounting import Accountant, noise_multiplier, system_normal
from retain.sketching.borrowing import borrowing_from
from retain.sketching.reservoir import Reservoir

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(autouse=True)
def seeded(monkeypatch):
    """The noise is seeded here too, so that no test fails by chance."""
    torch.manual_seed(0)
    monkeypatch.setattr(accounting, "system_normal", lambda shape: torch.randn(shape).double())
    monkeypatch.setattr("retain.updating.api.randbits", lambda bits: 0)


def table(rows):
    """Two correlated numbers, a year, an income, a tiny number and a one-hot group of three."""
    first, second, year, income, tiny = torch.randn(5, rows)
    numbers = [first, 0.8 * first + 0.6 * second, 2010 + 3 * year, 6e4 + 2e4 * income, tiny / 1e3]
    category = torch.multinomial(torch.tensor([0.6, 0.3, 0.1]), rows, replacement=True)
    return torch.cat([torch.stack(numbers, 1), one_hot(category, 3)], 1)


def assert_like(drawn, rows, tolerance):
    assert ((drawn.mean(0) - rows.mean(0)) / rows.std(0)).abs().max() < tolerance
    assert (drawn.std(0) / rows.std(0) - 1).abs().max() < tolerance


@pytest.mark.parametrize("epsilon", [5, 0.5])
def test_the_noise_meets_the_gaussian_mechanisms_exact_curve(epsilon):
    mu = 1 / noise_multiplier(epsilon)
    delta = norm.cdf(mu / 2 - epsilon / mu) - np.exp(epsilon) * norm.cdf(-mu / 2 - epsilon / mu)
    assert 0.89e-6 < delta < 0.91e-6


def test_a_release_has_the_noise_of_its_share_and_the_budget_runs_out():
    accountant = Accountant(2.0)
    assert accountant.release(torch.zeros(10_000), 0.25).std() == pytest.approx(4, rel=0.03)
    with pytest.raises(RuntimeError, match="budget"):
        accountant.release(torch.zeros(1), 0.76)


def test_no_seed_repeats_the_noise(monkeypatch):
    assert kstest(system_normal((20_000,)), "norm").pvalue > 1e-9
    monkeypatch.undo()
    rows, means = torch.randn(100, 4), []
    for _ in range(2):
        torch.manual_seed(0)
        np.random.seed(0)
        means.append(retain.sketch(rows, seed=0).component_means())
    assert not torch.equal(*means)


@pytest.mark.parametrize("added", [0.5, -3e4, 1e30])
@pytest.mark.parametrize("label", [0, 2])
def test_one_row_moves_the_statistics_no_more_than_is_accounted_for(monkeypatch, added, label):
    """Given the same noisy answers, the fit with one more row must be the very same sketch."""
    rows, labels = table(1501), (torch.arange(1501) % 25 - 22).clamp_min(0)
    rows[0], labels[0] = added, label
    rows[0, ::2] *= -1
    answers, losses, release = [], [], Accountant.release

    def recording(self, statistic, share):
        answers.append((statistic.double(), share, release(self, statistic, share)))
        return answers[-1][2]

    def replaying(self, statistic, share):
        before, share_before, answer = answers.pop(0)
        assert share == share_before
        losses.append((share, float((statistic - before).norm())))
        release(self, statistic, share)
        return answer

    monkeypatch.setattr(Accountant, "release", recording)
    without = Sketch.build(rows[1:], labels[1:])
    monkeypatch.setattr(Accountant, "release", replaying)
    with_row = Sketch.build(rows, labels)
    assert len(without.mixtures[0].sizes) > 1  # so that every kind of statistic was taken
    assert max(moved for _, moved in losses) < 1 + 1e-4
    assert 0.3 < sum(share for share, moved in losses if moved > 1e-4) < 1 + 1e-9
    assert with_row.tensors()["checksum"].equal(without.tensors()["checksum"])


@pytest.mark.parametrize(("epsilon", "low", "high"), [(None, 0.7, 1), (5, -0.4, 0.4)])
def test_a_rare_flag_gives_its_row_away_only_in_the_exact_sketch(epsilon, low, high):
    rows = torch.randn(300, 60)
    rows[:, 0] = torch.arange(300) == 0
    covariance = Sketch.build(rows, epsilon=epsilon).sample(30_000).T.cov()
    assert low < torch.stack([covariance[0, 1:], rows[0, 1:]]).corrcoef()[0, 1].nan_to_num() < high


def test_columns_of_any_scale_and_kind_are_found():
    rows = table(6000)
    drawn = retain.sketch(rows).sample(20_000)
    assert_like(drawn, rows, 0.15)
    assert drawn[:, 5:].unique().tolist() == [0, 1]
    assert drawn[:, :2].T.corrcoef()[0, 1] == pytest.approx(0.8, abs=0.1)


@pytest.mark.parametrize(("scale", "offset"), [(1e-5, 0), (1e6, 0), (1, 500)])
def test_rows_of_any_scale_are_found(scale, offset):
    rows = offset + scale * torch.randn(1000, 8)
    sketch = Sketch.build(rows)
    assert_like(sketch.sample(5000), rows, 0.3)
    assert sketch.scale_ratio(255 * rows) == pytest.approx(255, rel=0.2)


def test_separate_regions_stay_separate():
    rows = torch.randn(2000, 2) + 20 * torch.randint(2, (2000, 1))
    assert ((Sketch.build(rows).sample(5000) - 10).abs() < 4).float().mean() < 0.02


@pytest.mark.parametrize("epsilon", [None, 5])
def test_a_long_sorted_stream_is_read_once_in_bounded_memory(monkeypatch, epsilon):
    monkeypatch.setattr(reservoir, "MOST_ROWS", 1000)
    monkeypatch.setattr(reservoir, "CHUNK_VALUES", 1000)
    rows, held, add = (
        torch.randn(40_000, 3) + torch.linspace(0, 5, 40_000)[:, None],
        [],
        Reservoir.add,
    )

    def watched(self, *batch):
        add(self, *batch)
        held.append(sum(len(piece[0]) for piece in self._pieces))

    monkeypatch.setattr(Reservoir, "add", watched)
    buffer = torch.empty(500, 3)
    batches = ((buffer.copy_(batch), None) for batch in rows.split(500))
    sketch = Sketch.from_batches(batches, epsilon=epsilon)
    assert max(held) < 2000
    assert sketch.rows == pytest.approx(40_000, abs=50)
    assert_like(sketch.sample(5000), rows, 0.25)


def test_shards_merge_and_keep_the_weaker_guarantee():
    rows, labels = torch.randn(3000, 5), torch.arange(3000) // 1000
    rows += labels[:, None] + 2.0 * (torch.arange(3000) >= 1500)[:, None]
    first = Sketch.build(rows[:1500], labels[:1500])
    merged = first.merged(Sketch.build(rows[1500:], labels[1500:], epsilon=6))
    assert (merged.epsilon, merged.unprotected_rows, merged.classes) == (6, 0, [0, 1, 2])
    drawn, classes = merged.sample_labelled(9000)
    for label in range(3):
        assert_like(drawn[classes == label], rows[labels == label], 0.2)
    with pytest.raises(RetainError, match="different encoders"):
        first.merged(replace(first, metadata={"encoder": "another"}))


def test_an_update_never_weakens_the_guarantee_unasked():
    sketch = Sketch.build(torch.randn(200, 3), epsilon=0.5)
    assert sketch.merged(torch.randn(200, 3)).epsilon == 0.5
    assert sketch.merged(torch.randn(200, 3), epsilon=None).guarantee.startswith("exact")


def test_many_tiny_updates_leave_a_sketch_sound():
    rows = table(4000)
    sketch = Sketch.build(rows)
    for size in (1, 1, 3, 10, 30, 1):
        sketch = sketch.merged(table(size))
    drawn = sketch.sample(20_000)
    assert_like(drawn, rows, 0.25)
    assert drawn[:, 5:].unique().tolist() == [0, 1]


def test_a_format_1_sketch_opens_and_comes_out_of_an_update_noised():
    old = Sketch.load(FIXTURES / "format1.sketch")
    assert (old.rows, old.classes, old.epsilon) == (400, [0, 1], None)
    means = torch.tensor([[0.0] * 4, [3.0] * 4])
    assert torch.stack([m.mean for m in old.mixtures.values()]).sub(means).abs().max() < 0.3
    model, new = torch.nn.Linear(4, 2), (torch.randn(100, 4) - 3, torch.full((100,), 2))
    sketch = retain.update(model, *new, sketch=old, overrides="training.steps=2 holdout=0").sketch
    assert (sketch.epsilon, sketch.unprotected_rows) == (5, 400)
    assert "400 earlier rows have no guarantee" in sketch.guarantee
    assert all(mixture.error is not None for mixture in sketch.mixtures.values())
    assert sketch.merged(*new).unprotected_rows == 400


def test_a_format_2_sketch_opens_and_no_damaged_copy_of_it_does(tmp_path):
    sketch = Sketch.load(FIXTURES / "format2.sketch")
    assert (sketch.classes, sketch.epsilon, sketch.metadata) == ([0, 1], 5, {"note": "π"})
    assert sketch.widened(5).merged(torch.ones(9, 5), torch.ones(9).long()).metadata == {
        "note": "π"
    }
    content = (FIXTURES / "format2.sketch").read_bytes()
    values = sum(tensor.nbytes for tensor in safetensors.torch.load(content).values())
    for place in range(len(content) - values, len(content), 3):
        damaged = bytearray(content)
        damaged[place] ^= 1 << place % 8
        (tmp_path / "damaged").write_bytes(damaged)
        with pytest.raises(RetainError, match=r"damaged|newer version"):
            Sketch.load(tmp_path / "damaged")


def test_classes_that_noise_drowns_are_named():
    labels = torch.cat([torch.zeros(500), torch.ones(1)]).long()
    assert Sketch.build(torch.randn(501, 2000), labels).noisy_classes == [1]
    tiny = Sketch.build(1e4 * torch.randn(10, 5))
    assert (tiny.noisy_classes, tiny.scale_ratio(1e4 * torch.randn(10, 5))) == ([0], 1)


def test_new_rows_sharpen_noisy_means_and_lend_their_spread():
    directions, labels = torch.randn(6, 200), torch.arange(1200) // 30
    means = torch.randn(40, 6) @ directions
    rows = means[labels] + 0.5 * torch.randn(1200, 6) @ directions
    old = Sketch.build(rows[:300], labels[:300])
    improved = replace(old, mixtures=borrowing_from(old.mixtures, rows[300:], labels[300:]))
    outside = torch.eye(200) - directions.pinverse() @ directions

    def errors(sketch):
        drawn, classes = sketch.sample_labelled(5000)
        found = torch.stack([drawn[classes == label].mean(0) for label in range(10)])
        return (found - means[:10]).norm(), ((drawn - found[classes]) @ outside).norm()

    for before, after in zip(errors(old), errors(improved), strict=True):
        assert after < 0.7 * before


@pytest.mark.parametrize("epsilon", [None, 5])
def test_the_default_budget_grows_for_wide_rows(epsilon):
    sketch = Sketch.build(torch.randn(12, 200), epsilon=epsilon).widened(6000)
    sketch = sketch.merged(torch.randn(12, 6000), epsilon=epsilon)
    assert sketch.sample(2).shape == (2, 6000)
    assert Sketch.build(torch.randn(12, 6000), epsilon=epsilon).nbytes < 40 * 6000


@pytest.mark.parametrize("epsilon", [0, -1, float("nan"), float("inf"), "5", True])
def test_a_wrong_epsilon_is_refused(epsilon):
    with pytest.raises(RetainError, match="epsilon should be"):
        retain.sketch(torch.randn(20, 2), epsilon=epsilon)


@pytest.mark.parametrize(("epsilon", "is_blurred"), [(5, True), (None, False)])
def test_new_images_are_blurred_like_a_private_sketchs_samples(epsilon, is_blurred):
    images = (torch.randn(2000, 1) + torch.randn(2000, 100)).clamp(0, 1)
    rows, old = Rows(images, torch.ones(2000).long()), torch.nn.Linear(100, 2)
    task = Task(old, rows, Objective.classification(2), old, torch.tensor([True, False]))
    sampler = SketchSampler()
    sampler.kept = Sketch.build(images, torch.zeros(2000).long(), epsilon=epsilon).tensors()
    sampler.begin_task(task)
    drawn = sampler.draw(task, rows)
    batch, replayed = sampler.blurred(rows, drawn)
    for noise in (batch.inputs - images, replayed - drawn):
        assert noise.std() == pytest.approx(is_blurred * 0.4**0.5 * float(images.std()), abs=0.03)


@pytest.mark.parametrize(("count", "width"), [(4000, 40), (8000, 300)])
def test_columns_that_rest_on_a_small_constant_do_not_swell_the_noise(count, width):
    torch.manual_seed(0)
    rows = torch.randn(count, width).abs()
    rows[:, :10] = 0.01 + rows[:, :10] * (torch.rand(count, 10) < 0.2)
    samples = Sketch.build(rows).sample(4000)
    assert samples.std(0).max() < 1.5 * rows.std(0).max()


def test_a_float64_default_changes_no_sample():
    rows = torch.randn(300, 4, generator=torch.Generator().manual_seed(0))
    sketch = Sketch.build(rows)
    expected = sketch.sample(50, seed=0)
    torch.set_default_dtype(torch.float64)
    try:
        assert torch.equal(sketch.sample(50, seed=0), expected)
        assert sketch.merged(rows).rows == pytest.approx(600, abs=50)
    finally:
        torch.set_default_dtype(torch.float32)


def test_merging_invents_no_components():
    rows = torch.randn(4000, 10, generator=torch.Generator().manual_seed(0))
    first, second = Sketch.build(rows[:3900]), Sketch.build(rows[3900:])
    counts = [len(each.mixtures[0].sizes) for each in (first, second, first.merged(second))]
    assert counts[2] <= counts[0] + counts[1] < 35  # by its rows it could have 40


@pytest.mark.parametrize("width", [1, 2, 4])
def test_a_hundred_narrow_rows_show_through_the_noise(width):
    rows = torch.randn(100, width, generator=torch.Generator().manual_seed(0))
    assert sum(bool(Sketch.build(rows).noisy_classes) for _ in range(20)) <= 2
