"""Models and data in the less usual forms in which people have them."""

import pandas as pd
import pytest
import torch
from test_api import NEW, OLD, QUICK, TINY, accuracy, mlp, trained
from test_real_models import bert, cnn, images
from torch import nn
from torch.utils.data import DataLoader, Subset, TensorDataset, WeightedRandomSampler

import retain
from retain import RetainError
from retain.updating.arrays import read_rows
from retain.updating.encoding import Encoding


class Wrapping(nn.Module):
    def __init__(self, body, finish=lambda outputs: outputs):
        super().__init__()
        self.head, self.body, self.finish = body[-1], body, finish

    def forward(self, inputs):
        return self.finish(self.body(inputs))


def test_a_head_with_two_names_is_widened():
    inputs, labels = images([3, 4])
    assert (
        retain.update(Wrapping(cnn()), inputs, labels, overrides=TINY).model(inputs).shape[1] == 5
    )


@pytest.mark.parametrize(
    ("finish", "message"),
    [(lambda z: z.view(-1, 2), "cannot"), (lambda z: (z.tanh(), z), "one tensor")],
)
def test_outputs_that_cannot_be_followed_are_refused(finish, message):
    model = Wrapping(cnn()[:-1].append(nn.Linear(8, 2)), finish)
    with pytest.raises(RetainError, match=message):
        retain.update(model, *images([2]), sketch=retain.sketch(*images([0, 1]), model=model))


def test_a_long_text_does_not_change_the_others_features():
    class Passing(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = bert()

        def forward(self, input_ids, **others):
            return self.inner(input_ids, **others)

    model = Passing().eval()
    records = [{"input_ids": ids, "labels": 0} for ids in ([5, 6], [7, 8], [9] * 20)]
    alone, beside = (
        read_rows(r, None, None, Encoding(model)).inputs for r in (records[:2], records)
    )
    torch.testing.assert_close(beside[:2], alone)


def test_a_loader_gives_each_row_once():
    data = TensorDataset(*OLD)
    repeating = WeightedRandomSampler(1 + 99 * (OLD[1] == 0), 1000)
    for options in ({"sampler": repeating}, {"shuffle": True, "drop_last": True}):
        assert torch.equal(read_rows(DataLoader(data, 64, **options), None).inputs, OLD[0])


def test_pairs_may_be_tuples_or_lists():
    pairs = list(zip(OLD[0].numpy(), OLD[1].tolist(), strict=True))
    for data in (pairs, Subset([list(pair) for pair in pairs], range(len(pairs)))):
        assert torch.equal(read_rows(data, None).targets, OLD[1])


def test_a_data_frames_sketch_serves_a_network():
    model = trained(mlp(3), OLD[0] + 5, OLD[1])
    old, new = (pd.DataFrame(inputs.numpy() + 5) for inputs in (OLD[0], NEW[0]))
    sketch = retain.sketch(old, OLD[1].numpy(), epsilon=None)
    result = retain.update(model, new, NEW[1], sketch=sketch, epsilon=None, overrides=QUICK)
    inputs, labels = result.sketch.sample_labelled(2000, seed=0)
    expected = OLD[0][OLD[1] == 1].mean(0) + 5
    torch.testing.assert_close(inputs[labels == 1].mean(0), expected, atol=0.1, rtol=0)
    assert accuracy(result.model, OLD[0] + 5, OLD[1]) > 0.9


def test_private_samples_stay_where_the_model_is_defined():
    class Logarithmic(nn.Sequential):
        def forward(self, inputs):
            return super().forward(inputs.log())

    old, new = ((inputs.exp(), labels) for inputs, labels in (OLD, NEW))
    result = retain.update(Logarithmic(*mlp(3)), *new, sketch=retain.sketch(*old), overrides=QUICK)
    assert accuracy(result.model, *new) > 0.9


def test_bytes_are_refused_unless_the_model_scales_them():
    torch.manual_seed(0)
    inputs, labels = images([0, 1, 2], rows=20)
    pixels = (128 + 50 * inputs).clamp(0, 255).byte()
    body = nn.Conv2d(3, 8, 32), nn.Flatten(), nn.LayerNorm(8), nn.Linear(8, 3)
    model = nn.Sequential(*body)
    model[0].register_forward_pre_hook(lambda _, given: given[0] - 0.5)
    trained(model, pixels / 255, labels)
    with pytest.raises(RetainError, match="1/255"):
        retain.update(model, pixels, labels)
    model.register_forward_pre_hook(lambda _, given: given[0] / 255)
    assert (
        accuracy(retain.update(model, pixels, labels, overrides=TINY).model, pixels, labels) > 0.9
    )


def test_targets_that_could_be_classes_or_amounts_need_a_task():
    with pytest.raises(RetainError, match="task='regression'"):
        retain.sketch(OLD[0], 1000 * OLD[1], model=mlp(1))
    with pytest.raises(RetainError, match="classes or amounts"):
        retain.update(mlp(1), OLD[0], (OLD[1] == 0).float())
