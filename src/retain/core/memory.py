"""State that passes from task to task, counted and saved without any help from its owner."""

from torch import Tensor, nn


class Memory(nn.Module):
    """Whatever is in `kept` goes into checkpoints and counts toward `kept_bytes`."""

    def __init__(self) -> None:
        super().__init__()
        self.kept: dict[str, Tensor] = {}

    @property
    def kept_bytes(self) -> int:
        memories = (module for module in self.modules() if isinstance(module, Memory))
        return sum(tensor.nbytes for memory in memories for tensor in memory.kept.values())

    def get_extra_state(self) -> dict[str, Tensor]:
        return dict(self.kept)

    def set_extra_state(self, state: dict[str, Tensor]) -> None:
        self.kept = dict(state)
