"""Weights from a file, in the place of training the first task."""

from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file

from retain.core.errors import RetainError
from retain.core.files import user_path
from retain.experiment.folder import read_torch_file
from retain.training.learner import Learner


def given_weights(path: str, learner: Learner) -> dict[str, Any]:
    """Reads a state dict, alone or under "model" or "state_dict", as a `shared_first_task`.

    Its head may have outputs for the first task's classes only, in their order.
    """
    if learner.strategy.after_step:
        raise RetainError("this strategy follows the first task's steps, so it takes no checkpoint")
    classes = (learner.scenario.task_classes or [[]])[0]
    given = _read(user_path(Path(path)), classes)
    state = {name: value.clone() for name, value in learner.model.state_dict().items()}
    if odd := sorted(state.keys() ^ given.keys()):
        raise RetainError(f"{path} does not fit the model: only one of them has {odd[0]}")
    for name, value in state.items():
        shape = getattr(given[name], "shape", None)
        if shape == value.shape:
            value.copy_(given[name])
        elif shape == (len(classes), *value.shape[1:]) and len(value) == learner.objective.outputs:
            value[classes] = given[name].to(value)
        else:
            raise RetainError(
                f"{path} does not fit the model: {name} should be {list(value.shape)}"
            )
    return {"model": state, "losses": [], "engine": None}


def _read(path: Path, classes: list[int]) -> dict[str, Any]:
    content: Any
    try:
        content = load_file(path) if path.suffix == ".safetensors" else read_torch_file(path)
    except SafetensorError as error:
        raise RetainError(f"{path} is damaged: {error}") from error
    if not isinstance(content, dict):
        raise RetainError(f"{path} holds no state dict")
    if "format" in content:  # a run wrote it, and so it says what it has learned
        if len((content.get("scorecard") or {}).get("matrix", ())) > 1:
            raise RetainError(f"{path} has learned later tasks too; give the run's first_task.pt")
        if set(learned := content.get("classes", classes)) != set(classes):
            raise RetainError(f"{path} learned the classes {learned}, not {classes}")
    inner = (content.get(key) for key in ("model", "state_dict"))
    return next((each for each in inner if isinstance(each, dict)), content)
