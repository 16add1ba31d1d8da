import gzip
import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
import torch
from torchvision.datasets import MNIST

from retain.core.errors import RetainError
from retain.core.packing import pack, unpack
from retain.core.rows import Rows
from retain.data import bundled
from retain.data.images import data_root, images
from retain.data.scenarios import stream, task_sequence
from retain.training.schedule import Chunk, Plan, Stage, make_chunks, rows_of

PICTURES = np.random.default_rng(0).integers(0, 256, (5, 28, 28), dtype=np.uint8)
LABELS = np.array([3, 1, 4, 1, 5], dtype=np.uint8)


def write_idx(folder, suffix=""):
    folder.mkdir(parents=True)
    for prefix in ("train", "t10k"):
        for kind, array in (("images-idx3", PICTURES), ("labels-idx1", LABELS)):
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            content = header + array.tobytes()
            path = folder / f"{prefix}-{kind}-ubyte{suffix}"
            path.write_bytes(gzip.compress(content) if suffix else content)


def assert_is_ours(rows):
    np.testing.assert_allclose(rows.inputs[:, 0], PICTURES / 255, atol=1e-7)
    assert rows.targets.tolist() == LABELS.tolist()


@pytest.mark.parametrize(("folder", "suffix"), [("mnist", ".gz"), ("mnist", ""), ("MNIST/raw", "")])
def test_images_are_read_from_either_layout(folder, suffix):
    write_idx(data_root() / folder, suffix)
    assert_is_ours(images(name="mnist").train)


def test_kmnists_test_images_alone_are_split_without_overlap():
    (folder := data_root() / "kmnist").mkdir(parents=True)
    np.savez(folder / "kmnist-test-imgs.npz", PICTURES)
    np.savez(folder / "kmnist-test-labels.npz", LABELS)
    data = images(name="kmnist", pixels=(0.01, 1), test_images_only=True)
    assert (data.train.targets.tolist(), data.test.targets.tolist()) == ([3, 1, 4, 1], [5])
    np.testing.assert_allclose(data.test.inputs[0, 0], PICTURES[4] / 255 * 0.99 + 0.01, atol=1e-6)


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A folder that torchvision downloads MNIST from, over loopback."""
    folder = tmp_path / "mirror"
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(MNIST, "mirrors", [f"http://127.0.0.1:{server.server_port}/"])
    yield folder
    server.shutdown()
    server.server_close()


def test_missing_images_are_downloaded(mirror, monkeypatch):
    write_idx(mirror, ".gz")
    sums = [(path.name, hashlib.md5(path.read_bytes()).hexdigest()) for path in mirror.iterdir()]
    monkeypatch.setattr(MNIST, "resources", sums)
    assert_is_ours(images(name="mnist").test)


def test_a_failed_download_says_what_to_put_where(mirror):
    with pytest.raises(RetainError, match=r"put train-images-idx3-ubyte.gz and .* into .*mnist"):
        images(name="mnist")


def test_a_truncated_file_is_named():
    write_idx(data_root() / "mnist", ".gz")
    path = data_root() / "mnist" / "train-images-idx3-ubyte.gz"
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(RetainError, match=r"train-images-idx3-ubyte\.gz is damaged"):
        images(name="mnist")


def test_ionosphere_has_the_published_rows():
    classic, worded = bundled.ionosphere(), bundled.ionosphere("worded")
    assert classic.train.inputs.shape == (200, 34)
    assert classic.train.targets.sum() + classic.test.targets.sum() == 225
    assert len(worded.test) == len(classic.test) == 151
    assert worded.train.targets[worded.train_parts == 1].sum() == 99


def test_validation_rows_come_out_of_the_training_rows():
    data = bundled.diabetes()
    tuned = data.for_validation(0.2)
    train, aside, whole = (
        {tuple(row) for row in rows.inputs.tolist()}
        for rows in (tuned.train, tuned.test, data.train)
    )
    assert train | aside == whole
    assert not train & aside


@pytest.fixture(scope="module")
def digits():
    return bundled.digits()


def labels_by_task(scenario):
    return [stage.train.targets.unique().tolist() for stage in scenario.stages]


def test_classes_are_paired_in_order_for_seed_0_and_at_random_otherwise(digits):
    split = partial(task_sequence, dataset=digits, tasks=5, shuffle_classes=True)
    in_order = [[0, 1], [2, 3], [4, 5], [6, 7], [8, 9]]
    assert labels_by_task(split(seed=0)) == in_order
    shuffled = labels_by_task(split(seed=1))
    assert sorted(shuffled) != in_order
    assert sorted(np.ravel(shuffled)) == list(range(10))
    assert labels_by_task(split(seed=1, kind="domain")) == [[0, 1]] * 5
    assert split(seed=0, kind="task").heads.tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]


def test_rotation_and_permutation_change_training_and_test_inputs_alike(digits):
    turned = task_sequence(dataset=digits, seed=0, by="rotation", tasks=2).stages[1]
    for rows, source in ((turned.training_rows(), digits.train), (turned.test, digits.test)):
        np.testing.assert_allclose(rows.inputs, source.inputs.rot90(1, (2, 3)), atol=1e-5)
    scenario = task_sequence(dataset=digits, seed=0, by="permutation", kind="class")
    mixed = scenario.stages[1]
    assert torch.equal(mixed.test.inputs, mixed.transform(digits.test.inputs))
    assert not torch.equal(mixed.test.inputs, digits.test.inputs)
    assert labels_by_task(scenario)[1] == list(range(10, 20))


def test_a_stream_passes_once_over_the_rows_after_the_initial_set(digits):
    scenario = stream(dataset=digits, seed=0, initial_rows=100, batch_size=7)
    later = scenario.stages[1]
    chunks = [chunk for chunk in make_chunks(scenario.stages, 50) if chunk.stage == 1]
    seen = torch.cat([rows_of(chunk, later.train, later.plan, 0).inputs for chunk in chunks])
    assert torch.equal(seen, digits.train.inputs[100:])
    assert all((chunk.stop - chunk.start) % chunk.batch_size == 0 for chunk in chunks)
    assert scenario.old_share(1) == pytest.approx(100 / len(digits.train))


@pytest.mark.parametrize("chunk_rows", [1, 7, 1000])
def test_each_epoch_is_a_new_shuffle_whatever_the_chunk_size(chunk_rows):
    rows, plan = Rows(torch.zeros(10, 1), torch.arange(10)), Plan(3, epochs=3)
    chunks = make_chunks([Stage(rows, plan)], chunk_rows)
    order = torch.cat([rows_of(chunk, rows, plan, 0).targets for chunk in chunks]).view(3, 10)
    assert torch.equal(order.flatten(), rows_of(Chunk(0, 0, 30, 30, 3), rows, plan, 0).targets)
    assert order.sort().values.tolist() == [list(range(10))] * 3
    assert len(order.unique(dim=0)) == 3


def test_evaluations_fall_on_the_step_that_passes_each_mark():
    assert Chunk(1, 12, 36, 100, 4).stops(10) == [2, 5]
    assert Chunk(1, 20, 30, 100, 1).stops(10) == [10]


def test_only_images_are_packed_into_bytes():
    pixels, numbers = torch.tensor(PICTURES / 255 * 0.99 + 0.01).float(), torch.randn(9, 4)
    assert pack(pixels)["inputs"].dtype == torch.uint8
    np.testing.assert_allclose(unpack(pack(pixels)), pixels, atol=1e-6)
    assert torch.equal(unpack(pack(numbers)), numbers)
