"""The file commands, run in process on small tables."""

import io
import json
import re
import signal
import subprocess
import sys

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import safetensors.torch
import torch
from torch import nn

from retain.cli import main
from retain.tables import read_table
from retain.tables.importing import read_mlp
from retain.tables.model_file import ModelFile

QUICK = "training.steps=100 holdout=0 hardware=cpu sketch_epsilon=null"
TINY = "training.steps=2 holdout=0 hardware=cpu sketch_epsilon=null"
RATES = ("accuracy", "balanced_accuracy", "auc", "average_precision")
CENTRES = {"pear": (0, 0), "fig": (4, 0), "apple": (0, 4)}


def fruit(kinds, seed, rows=120):
    """Its columns and labels are out of sorted order, which must not matter."""
    generator = np.random.default_rng(seed)
    kind = np.resize(kinds, rows)
    zest, acid = (np.array([CENTRES[k] for k in kind]) + generator.normal(0, 0.5, (rows, 2))).T
    return pd.DataFrame({"zest": 100 + 10 * zest, "acid": acid, "kind": kind}).round(3)


def shop(year, towns, seed, rows=200):
    generator = np.random.default_rng(seed)
    town, price = (
        generator.choice(towns, rows),
        generator.uniform(0, 10, rows) + 500 * (year - 2020),
    )
    days = pd.Timestamp(year, 1, 1) + pd.to_timedelta(generator.integers(365 * 24, size=rows), "h")
    sales = 1000 + 100 * (town != "Oslo") + 200 * (year - 2020) + generator.normal(0, 2, rows)
    price[::10] = np.nan
    return pd.DataFrame({"day": days, "year": year, "town": town, "price": price, "sales": sales})


def retain(line):
    main(line.split())


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands")
    tables = {
        "old": fruit(["pear", "fig"], 0),
        "new": fruit(["apple"], 1),
        "all": fruit(list(CENTRES), 2),
        "shop0": shop(2020, ["Oslo", "Lima"], 0),
        "shop1": shop(2021, ["Oslo", "Rome"], 1),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for name, frame in tables.items():
            frame.to_csv(f"{name}.csv", index=False)
        retain(f"fit old.csv --target kind -o v1.retain model.hidden=[16] {QUICK}")
        retain(f"update v1.retain new.csv -o v2.retain {QUICK}")
        retain(f"fit shop0.csv --target sales -o s1.retain model.hidden=[16] {QUICK}")
        retain(f"update s1.retain shop1.csv -o s2.retain {QUICK} training.steps=300")
    return folder


@pytest.fixture(autouse=True)
def folder(made, tmp_path, monkeypatch):
    for path in made.iterdir():
        (tmp_path / path.name).write_bytes(path.read_bytes())
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def answer(capsys):
    def run(line):
        capsys.readouterr()
        retain(f"{line} --json")
        return json.loads(capsys.readouterr().out)

    return run


def predictions(model, table, flags=""):
    retain(f"predict {model} {table} -o out.csv {flags}")
    return pd.read_csv("out.csv")


def test_an_update_adds_a_class_and_keeps_the_meaning_of_the_old_ones(answer):
    assert answer("evaluate v1.retain all.csv")["score"] == pytest.approx(2 / 3, abs=0.02)
    assert answer("evaluate v2.retain all.csv") == {
        "metric": "accuracy",
        "score": pytest.approx(1, abs=0.02),
        "rows": 120,
        **dict.fromkeys(RATES, pytest.approx(1, abs=0.02)),
        "log_loss": pytest.approx(0, abs=0.3),
        "constant": pytest.approx(
            dict.fromkeys(RATES, 1 / 3) | {"auc": 0.5, "log_loss": np.log(3)}
        ),
    }
    info = answer("info v2.retain")
    assert (info["labels"], info["rows"]) == (["fig", "pear", "apple"], 240)
    assert [event["data"] for event in info["history"]] == ["old.csv", "new.csv"]


def test_a_model_may_begin_with_one_class(answer):
    retain(f"fit new.csv --target kind -o one.retain model.hidden=[16] {TINY}")
    retain(f"update one.retain old.csv -o three.retain {QUICK}")
    assert answer("evaluate three.retain all.csv")["score"] > 0.95


def test_the_report_measures_what_evaluate_measures(answer):
    line = f"update v1.retain new.csv -o ft.retain --check old.csv {QUICK} holdout=0.2"
    report = answer(f"{line} strategy=finetune optimizer.lr=0.1")
    assert report["check"]["after"] == answer("evaluate ft.retain old.csv")["score"] < 0.8
    assert report["held_out"] == {"before": 0, "after": 1, "rows": 24}
    sampled = answer("info v2.retain")["history"][-1]["report"]
    assert sampled["agreement"] > report["agreement"] and sampled["check"] is None


def test_regression_learns_a_new_category_and_a_column_that_was_constant(answer):
    assert answer("evaluate s1.retain shop1.csv")["score"] > 100
    for table in ("shop0.csv", "shop1.csv"):
        errors = predictions("s2.retain", table)["prediction"] - pd.read_csv(table)["sales"]
        score = answer(f"evaluate s2.retain {table}")["score"]
        assert score == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-3) and score < 25


def test_an_untidy_file_gives_the_same_predictions(folder):
    clean = predictions("v2.retain", "all.csv", "--probabilities")
    frame = pd.read_csv("all.csv")[["acid", "zest"]].rename(columns=str.upper)
    text = "\ufeffFruit survey\n\n" + frame.to_csv(index=False, sep=";", decimal=",")
    (folder / "untidy.csv").write_text(text, encoding="utf-8")
    assert predictions("v2.retain", "untidy.csv", "--probabilities").equals(clean)
    assert list(clean) == ["prediction", "probability_fig", "probability_pear", "probability_apple"]


def test_a_seed_decides_the_model():
    def weights(seed):
        retain(f"update v1.retain new.csv seed={seed} -o again.retain {QUICK}")
        return predictions("again.retain", "all.csv", "--probabilities")

    expected = predictions("v2.retain", "all.csv", "--probabilities")
    assert weights(0).equals(expected) and not weights(1).equals(expected)


def onnx_outputs(model, inputs):
    retain(f"export {model} -o model.onnx")
    session = onnxruntime.InferenceSession("model.onnx")
    columns = json.loads(session.get_modelmeta().custom_metadata_map["columns"])
    return session.run(None, {"inputs": inputs(columns)})


def test_onnx_runtime_agrees_on_classes():
    frame = pd.read_csv("all.csv")
    frame.loc[0, "zest"], frame.loc[1, "acid"] = 1e4, np.nan
    frame.to_csv("odd.csv", index=False)
    ours = predictions("v2.retain", "odd.csv", "--probabilities")
    probabilities, labels = onnx_outputs("v2.retain", lambda _: frame.iloc[:, :2].to_numpy("f4"))
    assert list(labels) == list(ours["prediction"])
    np.testing.assert_allclose(probabilities, ours.iloc[:, 1:], atol=1e-5)


def test_onnx_runtime_agrees_on_dates_categories_and_gaps():
    frame = pd.concat([shop(2020, ["Lima", "Bern"], 2), shop(2021, ["Oslo", "Rome"], 3)])
    frame.to_csv("both.csv", index=False)

    def inputs(columns):
        codes = {key: code for code, key in enumerate(columns[2]["categories"])}
        numbers = frame.assign(
            day=(frame["day"] - pd.Timestamp(0)) / pd.Timedelta(days=1),
            town=[codes.get(town.lower(), -1) for town in frame["town"]],
        )
        return numbers[[column["name"] for column in columns]].to_numpy("f8")

    (values,) = onnx_outputs("s2.retain", inputs)
    np.testing.assert_allclose(
        values, predictions("s2.retain", "both.csv")["prediction"], rtol=1e-6
    )


def test_the_state_dict_loads_into_plain_torch(folder, capsys):
    retain("export v1.retain -o model.pt")
    assert "nn.Linear(2, 16), nn.ReLU(), nn.Linear(16, 2))" in capsys.readouterr().out
    network = nn.Sequential(nn.Linear(2, 16), nn.ReLU(), nn.Linear(16, 2))
    network.load_state_dict(torch.load("model.pt", weights_only=True))
    file = ModelFile.load(folder / "v1.retain")
    inputs = torch.from_numpy(file.schema.inputs(read_table("all.csv")))
    assert torch.equal(network(inputs), file.network(inputs))


def foreign_mlp(outputs=2):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, outputs))


@pytest.mark.parametrize(("name", "outputs"), [("mlp.pt", 2), ("mlp.safetensors", 1)])
def test_an_imported_mlp_computes_what_it_did(name, outputs):
    network = foreign_mlp(outputs)
    (torch.save if name == "mlp.pt" else safetensors.torch.save_file)(network.state_dict(), name)
    flags = "--target kind --activation tanh --labels pear,fig"
    retain(f"update {name} old.csv -o same.retain {flags} strategy=frozen {TINY}")
    inputs = pd.read_csv("all.csv").iloc[:, :2].to_numpy("f4")
    logits = network(torch.tensor(inputs)).detach()
    expected = logits.softmax(1)[:, 1] if outputs == 2 else logits.sigmoid()[:, 0]
    ours = predictions("same.retain", "all.csv", "--probabilities")["probability_fig"]
    np.testing.assert_allclose(ours, expected, atol=1e-6)
    served = onnx_outputs("same.retain", lambda _: inputs)[0][:, 1]
    np.testing.assert_allclose(served, expected, atol=1e-5)


def test_an_imported_mlp_goes_on_as_a_model_file(answer):
    torch.save({"state_dict": foreign_mlp().state_dict(), "epoch": 3}, "mlp.ckpt")
    flags = "--target kind --activation tanh --labels pear,fig --old-rows 500"
    first = answer(f"update mlp.ckpt old.csv -o i1.retain {flags} {TINY}")
    second = answer(f"update i1.retain new.csv -o i2.retain {TINY}")
    assert (first["old_rows"], first["agreement"]) == (500, None)
    assert second["old_rows"] == 620 and second["agreement"] is not None
    assert answer("info i2.retain")["labels"] == ["pear", "fig", "apple"]


def test_layers_are_put_in_order(folder):
    shapes = {"head": (2, 5), "fc10": (5, 4), "fc9": (4, 4), "fc2": (4, 4), "z_in": (4, 3)}
    tensors = {f"{name}.weight": torch.randn(shape) for name, shape in shapes.items()}
    for left_out, expected in (("z_in", "fc2 fc9 fc10 head"), ("fc9", "z_in fc2 fc10 head")):
        kept = {name: value for name, value in tensors.items() if left_out not in name}
        safetensors.torch.save_file(kept, "mlp.safetensors")
        layers = read_mlp(folder / "mlp.safetensors", "relu").linears
        for layer, name in zip(layers, expected.split(), strict=True):
            assert torch.equal(layer.weight, tensors[f"{name}.weight"])


IMPORT = "old.csv -o x --target kind"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent.csv --target kind -o x", "absent.csv"),
        ("fit empty.csv --target kind -o x", "empty.csv is empty"),
        ("fit old.csv --target knd -o x", "knd"),
        ("fit old.csv --target kind -o old.csv", "also an input"),
        ("fit old.csv --target kind -o nowhere/x", "cannot write nowhere"),
        ("fit old.csv --target kind -o .", "not a file"),
        ("fit old.csv --target kind -o x model=cnn", "model=mlp"),
        ("fit old.csv --target kind -o x model.hidden=[99999,99999]", "too large"),
        ("fit old.csv --target kind -o x seed=-1", "seed"),
        ("fit old.csv --target kind -o new.csv", "not a model of retain"),
        ("fit old.csv -o x", "--target"),
        ("fit old.csv --target kind -o x --encoder bert", "--text"),
        ("fit ~/old.csv --target kind -o old.csv", "also an input"),
        ("update v1.retain new.csv -o mlp.pt", "not a model of retain"),
        ("update v2.retain new.csv -o x", "already learned .*new.csv.*--force"),
        ("update v1.retain new.csv -o x --rename plum=prune", "no class 'plum'"),
        ("update v1.retain . -o x", "is a folder"),
        ("predict v1.retain all.csv -o v2.retain", "not a predictions file"),
        ("predict v1.retain all.csv -o old.csv", "not a predictions file"),
        ("predict v1.retain all.csv -o x --keep serial", "no column 'serial'"),
        ("predict v1.retain all.csv -o x --encoder bert", "takes no encoder"),
        ("export v1.retain -o saved.safetensors", "not a state dict"),
        ("sketch v1.retain old.csv -o x", "has its own sketch"),
        ("report .", "summary.csv exists"),
        ("update v1.retain new.csv -o link.retain", "also an input"),
        ("update v1.retain new.csv -o old.csv --check old.csv", "also an input"),
        ("update v1.retain shop0.csv -o v2.retain", "zest"),
        ("update v1.retain typo.csv -o v2.retain", "line 4.*acid.*oops"),
        ("update v1.retain new.csv -o v2.retain --check empty.csv", "empty.csv"),
        ("update v1.retain new.csv -o v2.retain strategy=ewc", "ewc needs"),
        ("update v1.retain new.csv -o v2.retain optimizer=sgd optimizer.lr=1e30", "non-finite"),
        ("update v1.retain new.csv -o x --drop acid", "--drop is for"),
        ("update s1.retain shop1.csv -o x strategy=lwf", "needs a logit for each class"),
        ("update new.csv v1.retain -o x", "new.csv .*not a model file"),
        (f"update mlp.pt {IMPORT}", "--activation"),
        (f"update mlp.pt {IMPORT} --activation tanh", "--labels"),
        (f"update mlp.pt {IMPORT} --activation tanh --drop acid", "takes 2 inputs"),
        (f"update whole.pt {IMPORT}", "pickled objects"),
        (f"update norm.pt {IMPORT}", "not a plain MLP"),
        ("predict old.csv old.csv -o x", "not a model file"),
        ("predict s1.retain shop0.csv -o x --probabilities", "needs classes"),
        ("export v1.retain -o x.txt", "should end in"),
    ],
)
def test_bad_input_gives_one_line_and_changes_nothing(folder, monkeypatch, line, message):
    monkeypatch.setenv("HOME", str(folder))
    (folder / "summary.csv").write_text("my,own")
    (folder / "saved.safetensors").hardlink_to("v2.retain")
    (folder / "empty.csv").touch()
    (folder / "link.retain").hardlink_to("v1.retain")
    typo = pd.read_csv("new.csv", dtype=str)
    typo.loc[2, "acid"] = "oops"
    typo.to_csv("typo.csv", index=False)
    torch.save(foreign_mlp().state_dict(), "mlp.pt")
    torch.save(foreign_mlp(), "whole.pt")
    torch.save(foreign_mlp().append(nn.BatchNorm1d(2)).state_dict(), "norm.pt")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(SystemExit, match=f"^error: .*{message}") as stop:
        retain(line)
    assert "\n" not in stop.value.code
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_an_input_is_replaced_on_request(answer):
    retain(f"update v1.retain new.csv -o v1.retain --overwrite {TINY}")
    assert answer("info v1.retain")["rows"] == 240


def test_an_earlier_output_is_replaced_and_another_file_on_request(folder):
    for line in ("export v1.retain -o m.onnx", "export v1.retain -o m.pt") * 2:
        retain(line)
    for flags in ("--probabilities", "", "--probabilities --keep zest", "--keep zest"):
        predictions("v1.retain", "all.csv", flags)
    retain("predict v1.retain all.csv -o old.csv --overwrite")
    assert list(pd.read_csv("old.csv")) == ["prediction"]


def test_of_two_updates_in_place_the_later_one_fails(answer, monkeypatch):
    save = ModelFile.save

    def save_after_another_update(*arguments, **options):
        monkeypatch.setattr(ModelFile, "save", save)
        retain(f"update v1.retain all.csv -o v1.retain --overwrite {TINY}")
        save(*arguments, **options)

    monkeypatch.setattr(ModelFile, "save", save_after_another_update)
    with pytest.raises(SystemExit, match="has changed since it was read"):
        retain(f"update v1.retain new.csv -o v1.retain --overwrite {TINY}")
    events = answer("info v1.retain")["history"]
    assert [event["data"] for event in events] == ["old.csv", "all.csv"]


@pytest.mark.parametrize(("number", "code"), [(signal.SIGTERM, 143), (signal.SIGINT, 130)])
@pytest.mark.parametrize("during", ["retain.training.learner.Learner.train_chunk", "os.fsync"])
@pytest.mark.parametrize("line", ["fit old.csv --target kind", "update v1.retain new.csv"])
def test_a_stopped_command_fails_and_changes_nothing(
    folder, monkeypatch, line, during, number, code
):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    monkeypatch.setattr(during, lambda *_: signal.raise_signal(number))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # ignored in the background
    with pytest.raises(SystemExit) as stop:
        retain(f"{line} -o v2.retain {TINY}")
    signal.signal(signal.SIGINT, handler)
    assert stop.value.code == code
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_a_narrow_encoding_stops_no_command(monkeypatch, encoding):
    frame = pd.read_csv("shop0.csv").rename(columns={"price": "π"})
    frame[:100].to_csv("π0.csv", index=False)
    frame[100:].to_csv("π1.csv", index=False)
    output = io.BytesIO()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(output, encoding, write_through=True))
    retain(f"fit π0.csv --target sales -o π {TINY}")
    retain(f"update π π1.csv -o ππ --force {TINY}")
    for line in ("info ππ", "export ππ -o π.pt", "predict ππ π0.csv -o π.csv"):
        retain(line)
    assert output.getvalue().count(b"Wrote \\u03c0") == 3


def test_an_identifier_is_carried_through_as_it_is_written():
    frame = pd.read_csv("all.csv")[:3].assign(serial=["007", "1.10", "=1+1"])
    frame.to_csv("serial.csv", index=False)
    retain("predict v2.retain serial.csv -o out.csv --keep serial")
    written = pd.read_csv("out.csv", dtype=str).to_dict("list")
    assert written == {"serial": ["007", "1.10", "'=1+1"], "prediction": list(frame["kind"])}


def test_predict_counts_the_rows_that_leave_the_range_seen(capsys):
    frame = pd.read_csv("old.csv")[:20].assign(zest=[900] * 7 + [120] * 13, acid=0.0)
    frame.to_csv("far.csv", index=False)
    retain("predict v1.retain far.csv -o out.csv")
    assert re.search(r"^note: .*\b7 .*range", capsys.readouterr().err, re.M)


def test_columns_and_classes_change_by_flags(answer):
    for name in ("old", "new"):
        pd.read_csv(f"{name}.csv").assign(crate=[10, 20, 30] * 40).to_csv(name, index=False)
    retain(f"fit old --target kind --categorical crate -o a {TINY}")
    assert answer("info a")["inputs"] == ["zest", "acid", "crate=10", "crate=20", "crate=30"]
    flags = "--add crate --retire acid --rename fig=date"
    retain(f"update v1.retain new -o b {flags} {TINY}")
    info = answer("info b")
    assert "crate" in info["inputs"] and info["labels"] == ["date", "pear", "apple"]
    pd.read_csv("new").drop(columns="acid").to_csv("later", index=False)
    assert predictions("b", "later", "--probabilities").equals(
        predictions("b", "new", "--probabilities")
    )


def test_serving_needs_no_lightning_and_help_no_torch():
    code = """
import sys, retain.cli
assert "torch" not in sys.modules
for line in ("predict v2.retain all.csv -o p", "evaluate v2.retain all.csv", "info v2.retain"):
    retain.cli.main(line.split())
assert not {"lightning", "hydra", "sklearn", "numba"} & set(sys.modules)
retain.cli.main("update v1.retain new.csv -o v3.retain training.steps=2".split())
assert not {"lightning", "retain.experiment", "torch._dynamo"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


@pytest.mark.parametrize("spelling", [(False, True), ("No", "Yes"), ("N", "Y")])
def test_a_yes_and_a_no_may_be_respelled(answer, spelling):
    rows = pd.read_csv("old.csv")
    is_pear = rows["kind"] == "pear"
    rows.assign(kind=is_pear.astype(int)).to_csv("digits.csv", index=False)
    rows.assign(kind=np.where(is_pear, *spelling[::-1])).to_csv("words.csv", index=False)
    retain(f"fit digits.csv --target kind -o a model.hidden=[16] {QUICK}")
    assert answer("evaluate a words.csv")["score"] == 1
    retain(f"update a words.csv -o b --force {TINY}")
    assert answer("info b")["labels"] == ["0", "1"]


def test_new_and_unknown_classes_are_named(answer, capsys):
    notes = answer("info v2.retain")["history"][-1]["report"]["notes"]
    assert notes == ["new classes: 'apple'; the model had 'fig', 'pear'"]
    retain("evaluate v1.retain all.csv")
    assert "no class 'apple'" in capsys.readouterr().err
