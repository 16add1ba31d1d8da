"""The model file's reader gives a clear error or a model that works, whatever the bytes."""

import json
import random
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch

import retain
from retain import RetainError
from retain.cli import main
from retain.tables import model_file
from retain.tables.model_file import ModelFile, checksum, objective_of, read_safetensors

FIXTURES = Path(__file__).parent / "fixtures"
MODEL, ROWS = FIXTURES / "format1.retain", FIXTURES / "format1_rows.csv"


def resealed(path, tensors, metadata):
    """A file whose checksum is right, so that the checks behind it are reached."""
    metadata = {key: text for key, text in metadata.items() if key != "sha256"}
    safetensors.torch.save_file(tensors, path, metadata | {"sha256": checksum(tensors, metadata)})
    return path


@pytest.mark.parametrize("name", ["format1", "format2"])
def test_a_stored_file_still_predicts_and_updates(tmp_path, name):
    model, rows = str(FIXTURES / f"{name}.retain"), str(FIXTURES / f"{name}_rows.csv")
    main(["predict", model, rows, "-o", str(tmp_path / "p.csv"), "--probabilities"])
    expected = pd.read_csv(FIXTURES / f"{name}_predictions.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "p.csv"), expected, atol=1e-5)
    main(["update", model, rows, "-o", str(tmp_path / "next"), "training.steps=2"])
    assert len(ModelFile.load(tmp_path / "next").events) == 3


def test_a_file_of_format_1_is_saved_as_format_2_and_loses_nothing(tmp_path):
    old = ModelFile.load(MODEL)
    old.save(tmp_path / "copy")
    new = ModelFile.load(tmp_path / "copy")
    assert (old.format, new.format) == (1, 2)
    for part in ("schema", "events", "rows", "imported", "has_rare_values"):
        assert getattr(old, part) == getattr(new, part)
    tensors, old_tensors = (read_safetensors(path)[0] for path in (tmp_path / "copy", MODEL))
    del old_tensors["sketch.header"]  # which states the sketch's format
    assert all(tensors[name].equal(tensor) for name, tensor in old_tensors.items())


def test_a_stored_digest_still_knows_its_rows():
    with pytest.raises(RetainError, match="already learned"):
        retain.load(FIXTURES / "format2.retain").update(FIXTURES / "format2_learned.csv")


def test_an_update_of_format_1_says_which_rows_have_no_guarantee(capsys):
    main(["info", str(MODEL)])
    assert "format 1" in (said := capsys.readouterr().out) and "no privacy guarantee" in said
    main(["update", str(MODEL), str(ROWS), "-o", "next", "training.steps=2", "--force"])
    main(["info", "next"])
    said, old, new = capsys.readouterr().out, ModelFile.load(MODEL), ModelFile.load(Path("next"))
    assert "format 2" in said and "epsilon 5" in said
    assert f"{old.rows} earlier rows have no guarantee" in said
    assert extremes(old) and not extremes(old) & extremes(new)


def extremes(file):
    return {end for column in file.schema.columns for end in column.ranges.get("value", ())}


def test_outside_the_sketch_no_value_is_one_rows():
    def people(seed):
        generator = np.random.default_rng(seed)
        frame = pd.DataFrame(generator.lognormal(9 + seed, size=(200, 2)), columns=["pay", "debt"])
        return frame.round(2).assign(town=["Oslo", "Lima"] * 98 + [f"Hamlet{seed}"] * 4)

    model = retain.fit(people(0), "debt", overrides="training.steps=2")
    model.update(people(1), force=True, overrides="training.steps=2").save("model")
    stored = " ".join(read_safetensors(Path("model"))[1].values()).lower()
    numbers = set(map(float, re.findall(r"\d+\.\d+", stored)))
    assert "oslo" in stored and "hamlet" not in stored
    assert not numbers & set(pd.concat([people(0), people(1)]).iloc[:, :2].to_numpy().flat)


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    (tmp_path / "model").write_text("old")

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises((OSError, RetainError)):
        ModelFile.load(MODEL).save(tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_newer_format_is_named(tmp_path):
    safetensors.torch.save_file({}, tmp_path / "next", {"retain_format": "3"})
    with pytest.raises(RetainError, match="format 3, which is newer"):
        ModelFile.load(tmp_path / "next")


def test_the_size_limit(monkeypatch):
    monkeypatch.setattr(model_file, "MOST_BYTES", 1000)
    with pytest.raises(RetainError, match="limit"):
        ModelFile.load(MODEL)


def test_any_changed_byte_or_lost_tail_is_noticed(tmp_path):
    content, path, generator = MODEL.read_bytes(), tmp_path / "hurt", random.Random(0)
    for attempt in range(300):
        place, hurt = generator.randrange(len(content)), bytearray(content)
        hurt[place] ^= 1 << generator.randrange(8)
        path.write_bytes(hurt if attempt % 4 else content[:place])
        with pytest.raises(RetainError, match="hurt"):
            ModelFile.load(path)


def odd_tensor(tensor, generator):
    return generator.choice(
        [
            tensor[:0] if tensor.ndim else tensor[None],
            tensor.flatten()[1:],
            tensor[None],
            tensor.to(torch.int32),
            tensor.to(torch.bool),
            tensor.double() * 1e300,
            tensor.float() * torch.nan,
            tensor * -1,
            torch.zeros_like(tensor),
            torch.tensor(1.0),
        ]
    ).clone()


def odd_json(value, generator):
    if isinstance(value, dict | list) and value and generator.random() < 0.85:
        key = generator.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[key] = odd_json(value[key], generator)
        return value
    return generator.choice([None, -1, 1e308, 10**30, "", "x", [], {}, [1], True])


@pytest.mark.parametrize("name", ["format1", "format2"])
def test_a_consistent_checksum_does_not_excuse_nonsense(tmp_path, name):
    model = FIXTURES / f"{name}.retain"
    generator, refused = random.Random(0), 0
    for _ in range(400):
        tensors, metadata = read_safetensors(model)
        name = generator.choice(sorted(tensors))
        match generator.choice(["tensor", "tensor", "lost", "schema", "model"]):
            case "tensor":
                tensors[name] = odd_tensor(tensors[name], generator)
            case "lost":
                del tensors[name]
            case key:
                metadata[key] = json.dumps(odd_json(json.loads(metadata[key]), generator))
        try:
            file = ModelFile.load(resealed(tmp_path / "odd", tensors, metadata))
        except RetainError:
            refused += 1
            continue
        outputs = file.network(file.sketch.sample(5, seed=0))
        assert len(file.schema.decode(np.asarray(objective_of(file.schema).decide(outputs)))) == 5
        assert file.describe_columns() and all(str(event.report) for event in file.events)
    assert 200 < refused < 400
