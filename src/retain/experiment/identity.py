"""What makes a run the same run: its settings, and the code and data that they name."""

import hashlib
import inspect
import json
from pathlib import Path
from typing import Any

import torch

from retain.core.digests import tensor_digest
from retain.core.errors import RetainError
from retain.data.dataset import Dataset
from retain.experiment.fingerprint import code_digest
from retain.experiment.folder import RunFolder, load_checkpoint
from retain.experiment.settings import ExperimentSettings
from retain.reporting.runs import flatten, read_json
from retain.training.configuration import defaults_for, locate
from retain.training.learner import Learner
from retain.training.schedule import reseed_all

_ELSEWHERE = "choose another hydra.run.dir or hydra.sweep.dir, or delete that folder"


def code_fingerprint(settings: ExperimentSettings) -> dict[str, str]:
    """A digest for each `_target_` that is the user's own. Take it before any of them has run."""
    reseed_all(torch.device("cpu"))  # this imports their files, which may draw random numbers
    digests = {}
    for key, name in flatten(settings.decisive).items():
        part, _, last = key.rpartition(".")
        if last == "_target_" and (digest := code_digest(locate(part, name))):
            digests[part] = digest
    return digests


def content_fingerprint(
    settings: ExperimentSettings, dataset: Dataset, learner: Learner
) -> dict[str, str]:
    """Digests of the rows and the first weights. Those under "seeded" may differ between seeds."""
    tensors = [dataset.train_parts, dataset.test_parts]
    tensors += [part for rows in (dataset.train, dataset.test) for part in vars(rows).values()]
    takes_seed = "seed" in inspect.signature(locate("data", settings.data["_target_"])).parameters
    is_seeded = takes_seed or bool(settings.model.get("finetune_epochs"))
    rows = tensor_digest(tensor for tensor in tensors if tensor is not None)[:12]
    # Processors round random numbers differently, so the weights are summed and not hashed.
    size = sum(float(p.detach().double().abs().sum()) for p in learner.model.parameters())
    digests = {"seeded.data.rows" if is_seeded else "data.rows": rows}
    digests["seeded.model.weights"] = hashlib.sha256(f"{size:.7g}".encode()).hexdigest()[:12]
    if learner.shared_first_task:
        given = tensor_digest(learner.shared_first_task["model"].values())
        digests["seeded.first_task.checkpoint"] = given[:12]
    return digests


def training_digest(learner: Learner) -> str:
    """Of the tasks' training rows, as every checkpoint holds it."""
    distinct = {id(stage.train): stage.train for stage in learner.scenario.stages}.values()
    return tensor_digest(part for rows in distinct for part in (rows.inputs, rows.targets))


def refuse_other_run(folder: RunFolder, record: dict[str, Any], learner: Learner) -> None:
    """Refuse a folder whose run was not made from this `record`, its settings.json to be."""
    before = flatten(_upgraded(read_json(folder.settings), learner))
    now = flatten(json.loads(json.dumps(record)))
    has_fingerprint = any(key.startswith("fingerprint.") for key in before)
    now = {k: v for k, v in now.items() if has_fingerprint or not k.startswith("fingerprint.")}
    if now.keys() - before.keys():  # settings that are newer than the run were at their defaults
        names = {k.removeprefix("names."): v for k, v in before.items() if k.startswith("names.")}
        before = {k: v for k, v in flatten(defaults_for(names)).items() if k in now} | before

    changed = [key for key in before | now if before.get(key) != now.get(key)]
    changed = [key for key in changed if key != "per_seed"]
    if settings := [key for key in changed if not key.startswith(("fingerprint.", "data.content"))]:
        key = min(settings, key=lambda key: (key != "names.strategy", not key.startswith("names.")))
        name = key.removeprefix("names.")
        raise RetainError(
            f"{folder.path} holds a run with {name}={before.get(key)}, not {now.get(key)}; "
            "give its settings to go on with it, or choose another hydra.run.dir"
        )
    if changed:
        what = _described(changed[0], now)
        raise RetainError(f"{what} has changed since the run in {folder.path}; {_ELSEWHERE}")
    # A run without a fingerprint has only its checkpoint to say which rows it had.
    if has_fingerprint or not folder.checkpoint.exists():
        return
    checkpoint, digest = load_checkpoint(folder.checkpoint), training_digest(learner)
    if "data.content" not in now:
        refuse_other_data(checkpoint, folder.path, digest)
    elif checkpoint["data"] != digest and not folder.results.exists():
        raise RetainError(
            f"{now['data.path']} is unchanged, but this version encodes its columns differently "
            f"from the one that began {folder.path}; finish the run with that one, or {_ELSEWHERE}"
        )


def refuse_other_data(checkpoint: dict[str, Any], path: Path, digest: str) -> None:
    if checkpoint["data"] != digest:
        raise RetainError(f"the data has changed since the run in {path}; {_ELSEWHERE}")


def stored_settings(folder: RunFolder) -> ExperimentSettings:
    """Settings that build the network of the run in a folder again."""
    stored = read_json(folder.settings)
    stored["data"].pop("content", None)
    stored.pop("first_task", None)  # its checkpoint may be gone, and its recipe shapes no network
    if stored["names"].get("sampler") == "inferred":
        stored["strategy"]["sampler"].pop("ridge", None)  # which only 0.1.0 had
    defaults = defaults_for(stored["names"])
    stored["hardware"] = defaults["hardware"] | stored["hardware"]
    return ExperimentSettings.parse(defaults | stored)


def _described(key: str, settings: dict[str, Any]) -> str:
    part = key.removeprefix("fingerprint.").removeprefix("seeded.")
    described = {
        "data.content": settings.get("data.path"),
        "data.rows": "the data",
        "model.weights": "the model's initial state",
        "first_task.checkpoint": settings.get("first_task.checkpoint"),
    }
    return described.get(part) or f"the code of {settings.get(f'{part}._target_')}"


def _upgraded(stored: dict[str, Any], learner: Learner) -> dict[str, Any]:
    """Stored settings in today's words. New keys need no entry here, but renamed ones do."""
    strategy, scenario = stored["strategy"], learner.scenario
    sampler = strategy.get("sampler")
    if (
        isinstance(sampler, dict)
        and "ridge" in sampler
        and stored["names"]["sampler"] == "inferred"
    ):
        # In 0.1.0 this sampler ran what is now strategy=distance, if no class came twice.
        ridge = sampler.pop("ridge")
        labels = [label for stage in scenario.stages for label in stage.train.targets.unique()]
        splits = len(scenario.stages) > 1 and len(labels) == len(set(map(float, labels)))
        if splits and scenario.heads is None and learner.objective.loss == "cross_entropy":
            target = "retain.strategies.distance.DistanceLogits"
            stored["strategy"] = {"_target_": target, "ridge": ridge}
            stored["names"]["strategy"] = "distance"
            del stored["names"]["sampler"]
    return stored
