"""Weights from a file, in the place of training the first task."""

from pathlib import Path
from typing import Any

from safetensors.torch import load_file

from retain.core.errors import RetainError
from retain.experiment.folder import read_torch_file
from retain.training.learner import Learner


def given_weights(path: str, learner: Learner) -> dict[str, Any]:
    """Reads a state dict, alone or under "model" or "state_dict", as a `shared_first_task`.

    Its head may have outputs for the first task's classes only, in their order.
    """
    if learner.strategy.after_step:
        raise RetainError("this strategy follows the first task's steps, so it takes no checkpoint")
    file = Path(path).expanduser()
    content = load_file(file) if file.suffix == ".safetensors" else read_torch_file(file)
    if not isinstance(content, dict):
        raise RetainError(f"{path} holds no state dict")
    if len((content.get("scorecard") or {}).get("matrix", ())) > 1:
        raise RetainError(f"{path} has learned later tasks too; give a run's first_task.pt")
    given = content.get("model", content.get("state_dict", content))
    state = {name: value.clone() for name, value in learner.model.state_dict().items()}
    if odd := sorted(state.keys() ^ given.keys()):
        raise RetainError(f"{path} does not fit the model: only one of them has {odd[0]}")
    classes = (learner.scenario.task_classes or [[]])[0]
    if content.get("classes", classes) != classes:
        raise RetainError(f"{path} learned the classes {content['classes']}, not {classes}")
    for name, value in state.items():
        shape = getattr(given[name], "shape", None)
        if shape == value.shape:
            value.copy_(given[name])
        elif value.shape[:1] == (learner.objective.outputs,) and shape == value[classes].shape:
            value[classes] = given[name].to(value)
        else:
            raise RetainError(
                f"{path} does not fit the model: {name} should be {list(value.shape)}"
            )
    return {"model": state, "losses": [], "engine": None}
