"""`retain.update` harms neither the model nor its caller."""

import copy
import sys

import pytest
import torch
from test_api import NEW, OLD, QUICK, TINY, accuracy, blobs, mlp, trained
from torch import nn

import retain
from retain import RetainError


@pytest.fixture(scope="module")
def model():
    return trained(mlp(3), *OLD)


def test_a_learned_class_that_has_drifted_is_not_erased(model):
    inputs, labels = blobs([0, 1, 4], seed=1)
    inputs[labels == 4] += 2 * torch.eye(6)[0]  # where the model is sure of class 0
    result = retain.update(model, inputs, labels.clamp_max(2), check=OLD, overrides=QUICK)
    assert result.report.check.before == 1 and result.report.check.after > 0.95


class Shifting(nn.Sequential):
    def forward(self, inputs):
        inputs -= 0.5
        return super().forward(inputs)


class Shifted(nn.Sequential):
    def forward(self, inputs):
        return super().forward(inputs - 0.5)


@pytest.mark.parametrize("strategy", ["sampling", "constraint", "backward_query"])
def test_a_model_that_writes_into_its_inputs_trains_as_one_that_does_not(model, strategy):
    inputs, options = NEW[0].clone(), {"strategy": strategy, "check": OLD, "overrides": TINY}
    writing, plain = (
        retain.update(kind(*model), inputs, NEW[1], **options).model for kind in (Shifting, Shifted)
    )
    assert torch.equal(inputs, NEW[0]) and torch.equal(OLD[0], blobs([0, 1, 2])[0])
    torch.testing.assert_close(writing.state_dict(), plain.state_dict())


def test_the_count_of_old_rows_passes_from_update_to_update(model, tmp_path):
    options = {"epsilon": None, "overrides": TINY}
    first = retain.update(model, *NEW, old_rows=1_000_000, **options)
    first.sketch.save(tmp_path / "v2.sketch")
    sketch = retain.Sketch.load(tmp_path / "v2.sketch")
    assert retain.update(first.model, *NEW, sketch=sketch, **options).report.old_rows == 1_000_120


@pytest.mark.parametrize("way", ["forward", "wrapper", "in place"])
def test_a_compiled_model_that_has_run_gains_classes(model, way):
    compiled = copy.deepcopy(model)
    if way == "forward":
        compiled.forward = torch.compile(compiled.forward, backend="eager")
    elif way == "wrapper":
        compiled = torch.compile(compiled, backend="eager")
    else:
        compiled.compile(backend="eager")
    before = compiled(OLD[0])
    updated = retain.update(compiled, *NEW, sketch=retain.sketch(*OLD), overrides=QUICK).model
    assert type(updated) is type(compiled) and accuracy(updated, *NEW) > 0.9
    assert torch.equal(compiled(OLD[0]), before)


def test_a_forward_that_would_run_the_original_is_refused(model):
    patched = copy.deepcopy(model)
    patched.forward = lambda inputs: nn.Sequential.forward(patched, inputs)
    with pytest.raises(RetainError, match="replaced by a function"):
        retain.update(patched, *OLD)


@pytest.mark.parametrize("has_sketch", [False, True])
def test_labels_from_one_and_unscaled_bytes_are_refused(has_sketch):
    pixels = ((OLD[0] + 2) * 32).clamp(0, 255).byte()
    model = trained(mlp(3), pixels / 255, OLD[1])
    options = {"sketch": retain.sketch(pixels / 255, OLD[1]) if has_sketch else None}
    with pytest.raises(RetainError, match="count from 1"):
        retain.update(model, pixels / 255, OLD[1] + 1, **options)
    with pytest.raises(RetainError, match="1/255"):
        retain.update(model, pixels.numpy(), OLD[1], **options)
    forced = retain.update(model, pixels / 255, OLD[1] + 1, force=True, overrides=TINY, **options)
    assert forced.model(OLD[0]).shape[1] == 4


def test_the_callers_modes_change_nothing_and_are_restored(model):
    def weights():
        sketch = retain.sketch(*OLD, epsilon=None)
        return retain.update(model, *NEW, sketch=sketch, overrides=TINY).model.state_dict()

    expected, path = weights(), list(sys.path)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(weights(), expected, rtol=0, atol=0)
        assert torch.is_autocast_enabled("cpu")
    torch.set_default_dtype(torch.float64)
    try:
        torch.testing.assert_close(weights(), expected, rtol=0, atol=0)
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert sys.path == path


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_an_interruption_reaches_the_caller_with_its_random_state(model, error):
    class Failing(retain.Strategy):
        def terms(self, task, batch):
            raise error

    state = torch.get_rng_state()
    with pytest.raises(error):
        retain.update(model, *NEW, strategy=Failing(), overrides=TINY)
    assert torch.equal(state, torch.get_rng_state())
