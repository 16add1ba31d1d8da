"""`retain.sketch` and `retain.update` on models trained in plain PyTorch."""

import copy
import random

import hydra
import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

import retain
from retain import RetainError

EXACT = "sketch_epsilon=null"  # these tests count rows and compare runs
QUICK = ["training.steps=100", "optimizer.lr=0.02", "holdout=0", "hardware=cpu", EXACT]
TINY = ["training.steps=2", "holdout=0", "hardware=cpu", EXACT]


def blobs(classes, rows=60, seed=0):
    labels = torch.tensor(list(classes)).repeat(rows)
    noise = torch.randn(len(labels), 6, generator=torch.Generator().manual_seed(seed))
    return 4 * torch.eye(6)[labels] + 0.5 * noise, labels


def mlp(outputs, *middle):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(6, 16), *middle, nn.ReLU(), nn.Linear(16, outputs))


def trained(model, inputs, targets, loss=nn.functional.cross_entropy):
    optimizer = torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(60):
        optimizer.zero_grad()
        loss(model(inputs), targets).backward()
        optimizer.step()
    return model


def accuracy(model, inputs, labels):
    return float((model(inputs).argmax(1) == labels).float().mean())


OLD, NEW = blobs([0, 1, 2]), blobs([3, 4], seed=1)


@pytest.fixture(scope="module")
def model():
    return trained(mlp(3), *OLD)


@pytest.fixture(scope="module")
def sketch():
    return retain.sketch(*OLD, epsilon=None)


def test_new_classes_are_learned_and_old_ones_kept(model, sketch):
    kept = retain.update(model, *NEW, sketch=sketch, check=OLD, overrides=QUICK)
    lost = retain.update(
        model, *NEW, sketch=sketch, check=OLD, strategy="finetune", overrides=QUICK
    )
    assert accuracy(kept.model, *OLD) > 0.95 and accuracy(kept.model, *NEW) > 0.95
    # The report tells the truth about forgetting, both with old rows and without.
    assert lost.report.check.after == pytest.approx(accuracy(lost.model, *OLD))
    assert lost.report.check.after < 0.7 < lost.report.check.before
    assert lost.report.agreement < 0.7 < kept.report.agreement
    for result in (kept, lost):
        assert (result.sketch.classes, result.sketch.rows) == ([0, 1, 2, 3, 4], 300)


def test_the_first_update_protects_a_model_without_a_sketch(model):
    result = retain.update(model, *NEW, overrides=QUICK)
    assert accuracy(result.model, *OLD) > 0.7 and accuracy(result.model, *NEW) > 0.8
    assert result.report.agreement is None and result.report.check is None
    assert "old data: unknown" in str(result.report)

    # The sketch has no rows of the first classes, which must not be taken for spare outputs.
    later = retain.update(result.model, *blobs([5]), sketch=result.sketch, overrides=QUICK)
    assert accuracy(later.model, *OLD) > 0.7 and accuracy(later.model, *blobs([3, 4, 5])) > 0.7
    assert later.report.old_rows == 300 and "sketch lacks 3" in str(later.report)


def test_spare_outputs_are_learned_as_new_classes():
    roomy = trained(mlp(5), *OLD)
    result = retain.update(roomy, *NEW, old_classes=[0, 1, 2], overrides=QUICK)
    assert accuracy(result.model, *OLD) > 0.7 and accuracy(result.model, *NEW) > 0.8


def test_spare_outputs_without_new_rows_stay_spare(sketch):
    roomy = trained(mlp(6), *OLD)
    result = retain.update(roomy, *NEW, sketch=sketch, old_classes=[0, 1, 2], overrides=TINY)
    assert result.history.classes == (0, 1, 2, 3, 4) and result.report.old_rows == 180


def test_a_skipped_label_is_never_predicted(model, sketch):
    result = retain.update(model, *blobs([5]), sketch=sketch, overrides=QUICK)
    predicted = result.model(5 * torch.randn(2000, 6)).argmax(1)
    assert set(predicted.tolist()) == {0, 1, 2, 5}


def test_held_out_rows_are_scored_and_still_reach_the_model(model, sketch):
    plain = retain.update(model, *NEW, sketch=sketch, overrides=QUICK)
    scored = retain.update(model, *NEW, sketch=sketch, overrides=[*QUICK, "holdout=0.2"])
    held_out = scored.report.held_out
    assert plain.report.held_out is None
    assert held_out.rows == 24 and held_out.before == 0 and held_out.after > 0.9
    assert torch.equal(plain.model(NEW[0]), scored.model(NEW[0]))
    assert scored.sketch.rows == 300


def test_held_out_rows_are_not_seen_by_the_trial():
    torch.manual_seed(0)
    inputs, labels = 3 * torch.randn(100, 60), torch.randint(2, (100,))
    model, sketch = nn.Linear(60, 2), retain.sketch(inputs, labels, epsilon=None)
    overrides = [*QUICK, "holdout=0.4"]
    result = retain.update(
        model, inputs, labels, sketch=sketch, strategy="finetune", overrides=overrides
    )
    assert accuracy(result.model, inputs, labels) > 0.9 and result.report.held_out.after < 0.75


def test_the_caller_is_left_as_it_was(sketch):
    model = trained(mlp(3, nn.BatchNorm1d(16), nn.Dropout(0.2)), *OLD)
    model[2].eval()
    model[0].requires_grad_(False)
    before, inputs = copy.deepcopy(model.state_dict()), NEW[0].clone()
    states = torch.get_rng_state(), np.random.get_state()[1].copy(), random.getstate()
    with torch.no_grad():
        result = retain.update(model, inputs, NEW[1], sketch=sketch, overrides=QUICK)

    assert torch.equal(states[0], torch.get_rng_state())
    assert (states[1] == np.random.get_state()[1]).all() and states[2] == random.getstate()
    assert all(torch.equal(before[name], value) for name, value in model.state_dict().items())
    assert torch.equal(inputs, NEW[0])
    assert [layer.training for layer in model] == [True, True, False, True, True]
    assert not any(layer.training for layer in result.model.modules())
    after = result.model.state_dict()
    assert after.keys() == before.keys()
    assert all(torch.equal(before[name], after[name]) for name in ("0.weight", "1.running_mean"))
    assert not result.model[0].weight.requires_grad
    assert accuracy(result.model, *OLD) > 0.9 and accuracy(result.model, *NEW) > 0.9


def test_arrays_tensors_and_datasets_give_one_result_for_a_seed(model, sketch):
    def outputs(*data, seed=0):
        return retain.update(model, *data, sketch=sketch, seed=seed, overrides=TINY).model(NEW[0])

    expected = outputs(*NEW)
    assert torch.equal(expected, outputs(NEW[0].double().numpy(), NEW[1].numpy().astype("uint16")))
    assert torch.equal(expected, outputs(TensorDataset(*NEW)))
    assert not torch.equal(expected, outputs(*NEW, seed=1))


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_a_model_keeps_its_precision(model, sketch, dtype):
    result = retain.update(copy.deepcopy(model).to(dtype), *NEW, sketch=sketch, overrides=QUICK)
    assert {p.dtype for p in result.model.parameters()} == {dtype}
    assert accuracy(result.model, NEW[0].to(dtype), NEW[1]) > 0.9


def test_a_single_logit_stays_one_until_a_third_class_comes():
    old = blobs([0, 1])
    loss = nn.functional.binary_cross_entropy_with_logits
    model, sketch = (
        trained(mlp(1), old[0], old[1][:, None].float(), loss),
        retain.sketch(*old, epsilon=None),
    )
    inputs, labels = blobs([2, 3])
    same = retain.update(model, inputs, labels - 2, sketch=sketch, overrides=QUICK).model
    assert torch.equal(same(inputs)[:, 0] > 0, labels == 3)
    assert torch.equal(same(old[0])[:, 0] > 0, old[1] == 1)
    wider = retain.update(model, *blobs([2]), sketch=sketch, overrides=QUICK).model
    assert accuracy(wider, *blobs([0, 1, 2])) > 0.95


def test_regression_with_flat_outputs():
    model = trained(mlp(1).append(nn.Flatten(0)), OLD[0], OLD[1].float(), nn.functional.mse_loss)
    old, new = (OLD[0], OLD[1].float()), (NEW[0], -NEW[1].float())
    sketch = retain.sketch(*old, epsilon=None)
    kept = retain.update(model, *new, sketch=sketch, check=old, overrides=QUICK)
    lost = retain.update(
        model, *new, sketch=sketch, check=old, strategy="finetune", overrides=QUICK
    )
    assert kept.model(new[0]).shape == (120,)
    assert (kept.model(new[0]) - new[1]).abs().mean() < 0.4
    assert kept.report.metric == "rmse" and kept.report.check.after < lost.report.check.after / 2
    assert kept.report.agreement > lost.report.agreement


def test_there_is_no_agreement_with_a_constant():
    model = nn.Linear(6, 1)
    model.weight.data *= 1e-8
    sketch = retain.sketch(OLD[0], epsilon=None)
    result = retain.update(model, NEW[0], NEW[1].float(), sketch=sketch, overrides=TINY)
    assert result.report.agreement is None


def test_a_sketch_without_labels_serves_a_classifier(model):
    result = retain.update(model, *NEW, sketch=retain.sketch(OLD[0], epsilon=None), overrides=QUICK)
    assert accuracy(result.model, *OLD) > 0.9 and result.sketch.rows == 300


def test_a_class_that_the_sketch_does_not_name_is_kept(model):
    sketch = retain.sketch(OLD[0], OLD[1].clamp_max(1), epsilon=None)
    assert accuracy(retain.update(model, *NEW, sketch=sketch, overrides=QUICK).model, *OLD) > 0.9


def test_the_head_is_the_last_linear_to_run(sketch):
    class HeadFirst(nn.Module):
        def __init__(self):
            super().__init__()
            self.head, self.body = nn.Linear(8, 3), nn.Linear(6, 8)

        def forward(self, inputs):
            return self.head(self.body(inputs)).log_softmax(1)

    updated = retain.update(HeadFirst(), *NEW, sketch=sketch, overrides=TINY).model
    assert (updated.head.out_features, updated.body.out_features) == (5, 8)


@pytest.mark.parametrize("name", ["constraint", "lwf", "backward_query", "scratch", "frozen"])
def test_no_strategy_is_secretly_fine_tuning(model, sketch, name):
    ours, plain = (
        retain.update(model, *NEW, sketch=sketch, strategy=strategy, overrides=TINY)
        for strategy in (name, "finetune")
    )
    assert not torch.equal(ours.model(NEW[0]), plain.model(NEW[0]))
    assert ours.sketch.rows == 300


@pytest.mark.parametrize("name", ["ewc", "si", "replay", "derpp", "joint", "combine"])
def test_strategies_that_need_more_than_a_model_are_refused(model, sketch, name):
    with pytest.raises(RetainError, match=f"{name} (needs|predicts)"):
        retain.update(model, *NEW, sketch=sketch, strategy=name)


def test_a_strategy_of_ones_own(model, sketch):
    class Mine(retain.Strategy):
        def terms(self, task, batch):
            return [task.labelled(batch)]

    mine = retain.update(model, *NEW, sketch=sketch, strategy=Mine(), overrides=TINY)
    plain = retain.update(model, *NEW, sketch=sketch, strategy="finetune", overrides=TINY)
    assert mine.report.strategy == "Mine" and torch.equal(mine.model(NEW[0]), plain.model(NEW[0]))


def test_inside_a_hydra_app(model, sketch, tmp_path):
    (tmp_path / "theirs.yaml").write_text("answer: 42")
    with hydra.initialize_config_dir(str(tmp_path), version_base="1.3"):
        retain.update(model, *NEW, sketch=sketch, overrides=TINY)
        assert hydra.compose("theirs").answer == 42


X, Y = NEW


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"inputs": X[:, :5]}, r"cannot take float rows of shape \[5\]"),
        ({"inputs": X[:, 0]}, "reshape"),
        ({"inputs": X[:0], "targets": Y[:0]}, "empty"),
        ({"inputs": X[:4], "targets": Y[:4]}, "needs 10 rows"),
        ({"inputs": X.index_fill(0, torch.tensor([7]), torch.nan)}, r"inputs\[7\]"),
        ({"targets": Y[1:]}, "120 rows of inputs but 119"),
        ({"targets": None}, "no targets"),
        ({"targets": ["cat"] * 120}, "numbers"),
        ({"targets": -Y}, r"targets\[0\] is -3"),
        ({"targets": Y * 10**6}, "beyond the model's 3 classes"),
        ({"targets": Y.float()}, "float targets mean regression"),
        ({"targets": Y / 2, "task": "classification"}, "is 1.5"),
        ({"model": {}}, "torch.nn.Module"),
        ({"model": mlp(3).requires_grad_(False)}, "no trainable"),
        ({"model": mlp(5).append(nn.Softmax(1))}, "probabilities"),
        ({"model": mlp(1).append(nn.Sigmoid())}, "probabilities"),
        ({"model": mlp(3).append(nn.BatchNorm1d(3))}, "nn.Linear to widen"),
        ({"sketch": retain.sketch(X[:, :5], Y, epsilon=None)}, "sketch's rows have the shape"),
        ({"check": (X[:, :5], Y)}, "check"),
        ({"old_rows": 0}, "positive"),
        ({"old_classes": [7]}, "do not fit"),
        ({"sampler": "sketch"}, "needs a sketch"),
        ({"sampler": "old_inputs"}, "needs the old inputs"),
        ({"strategy": "magic"}, "choose from"),
        ({"overrides": ["holdout=2"]}, "holdout"),
    ],
)
def test_bad_input_is_named(model, changes, message):
    with pytest.raises(RetainError, match=message):
        retain.update(**{"model": model, "inputs": X, "targets": Y} | changes)


def test_every_export_resolves():
    assert all(callable(getattr(retain, name)) for name in retain.__all__)


def test_many_old_rows_do_not_drown_a_new_class_without_a_sketch(model):
    scores = [
        accuracy(retain.update(model, *NEW, old_rows=rows, overrides=QUICK).model, *NEW)
        for rows in (None, 100_000)
    ]
    assert scores[0] == scores[1] > 0.7


def test_a_regression_reaches_targets_far_from_its_outputs():
    torch.manual_seed(0)
    old, new = torch.rand(2, 300, 6)
    new[:, 0] += 1
    targets = [(3 * inputs[:, :1]).exp() for inputs in (old, new)]
    regressor = trained(mlp(1), old, targets[0], nn.functional.mse_loss)

    def error(*overrides):
        options = {
            "sketch": retain.sketch(old, epsilon=None),
            "overrides": ["holdout=0", *overrides],
        }
        updated = retain.update(regressor, new, targets[1], **options).model
        return float((updated(new).detach() - targets[1]).square().mean().sqrt())

    assert error() < 0.7 * error("optimizer.lr=0.001")


def test_whole_amounts_do_not_turn_a_regressor_into_a_classifier():
    with pytest.raises(RetainError, match="classes or amounts"):
        retain.update(mlp(1), NEW[0], 10 * NEW[1], overrides=TINY)


def test_skewed_classes_get_their_mean_accuracy(model, sketch):
    inputs, labels = blobs([0] * 9 + [4], rows=5)  # the old model lacks class 4
    report = retain.update(
        model, *NEW, sketch=sketch, check=(inputs, labels), overrides=QUICK
    ).report
    assert report.check.before == 0.9
    assert "over classes is 50.0% before, 100.0% after" in str(report)
