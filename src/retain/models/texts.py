"""Text encoders of transformers, with the pooling of sentence-transformers' checkpoints."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from retain.core.errors import RetainError
from retain.models.encoder import Encoder
from retain.models.hub import load_preprocessor, load_transformers, read_config

_MOST_TOKENS = 512  # attention's cost grows with the square of a text's length
_BLOCK_TEXTS = 4096  # tokenised and sorted together
_BATCH_TOKENS = 512  # small enough for a batch's activations to stay in the processor's cache
_POOLINGS = {"mean_tokens": "mean", "cls_token": "cls"}


def token_limit(tokenizer: Any, config: Any) -> int:
    """Where texts are cut. RoBERTa's kind numbers positions from 2, and so takes two fewer."""
    positions = getattr(config, "max_position_embeddings", _MOST_TOKENS)
    if positions <= 0:  # XLNet's way to say that it has no limit
        positions = _MOST_TOKENS
    reserved = 2 if config.model_type.endswith(("roberta", "camembert", "mpnet")) else 0
    return min(tokenizer.model_max_length, positions - reserved, _MOST_TOKENS)


def token_batches(
    tokenizer: Any, texts: Sequence[str], max_tokens: int
) -> Iterator[tuple[list[int], dict[str, Tensor]]]:
    """Row numbers and a model's inputs. A batch's texts are of like length, to save padding."""
    padding = tokenizer.pad_token_id or 0
    for start in range(0, len(texts), _BLOCK_TEXTS):
        block = list(texts[start : start + _BLOCK_TEXTS])
        found = tokenizer(block, truncation=True, max_length=max_tokens)["input_ids"]
        tokens = [ids or [padding] for ids in found]  # GPT-2 has no token for an empty text
        longest_first = sorted(range(len(block)), key=lambda row: -len(tokens[row]))
        while longest_first:
            length = len(tokens[longest_first[0]])
            count = max(1, _BATCH_TOKENS // length)
            rows, longest_first = longest_first[:count], longest_first[count:]
            ids = torch.tensor([tokens[r] + [padding] * (length - len(tokens[r])) for r in rows])
            mask = torch.arange(length) < torch.tensor([[len(tokens[row])] for row in rows])
            yield [start + row for row in rows], {"input_ids": ids, "attention_mask": mask.long()}


class TextEncoder(Encoder):
    """The mean of a text's last hidden states, or the first token's if the checkpoint says so."""

    kind = "text"

    def __init__(self, name: str, folder: Path) -> None:
        model = load_transformers("AutoModel", folder, unused=("pooler", "decoder"))
        network = model.get_encoder() if model.config.is_encoder_decoder else model
        if getattr(network, "pooler", None) is not None:
            network.pooler = None
        super().__init__(name, network)
        self.tokenizer = load_preprocessor("AutoTokenizer", folder)
        self.width = model.config.hidden_size
        self.pooling = _pooling(folder)
        trained_on = read_config(folder / "sentence_bert_config.json").get("max_seq_length")
        self.max_tokens = min(token_limit(self.tokenizer, model.config), trained_on or _MOST_TOKENS)

    def preparation(self) -> Any:
        probe = self.tokenizer("Café 42")["input_ids"]  # shows what is done with case and accents
        return [sorted(self.tokenizer.get_vocab().items()), probe, self.pooling, self.max_tokens]

    def batches(self, items: Sequence[str]) -> Iterator[tuple[list[int], Tensor]]:
        for rows, inputs in token_batches(self.tokenizer, items, self.max_tokens):
            yield rows, self(**{name: value.to(self.device) for name, value in inputs.items()})

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        states = self.network(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        if self.pooling == "cls":
            return states[:, 0]
        return (states * attention_mask[..., None]).sum(1) / attention_mask.sum(1, keepdim=True)


def _pooling(folder: Path) -> str:
    config = read_config(folder / "1_Pooling" / "config.json")
    flags = [key for key, is_on in config.items() if key.startswith("pooling_mode_") and is_on]
    named = "+".join(flag.removeprefix("pooling_mode_") for flag in flags)
    mode = str(config.get("pooling_mode") or _POOLINGS.get(named, named) or "mean")
    if mode not in _POOLINGS.values():
        raise RetainError(f"{folder} pools its tokens by {mode}; retain knows mean and cls")
    return mode
