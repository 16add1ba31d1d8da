"""Time `Encoder.encode` beside a plain float32 loop, and compare their predictions and memory.

    python scripts/encoding_speed.py texts [--data banking77] [--rows 1500]
    python scripts/encoding_speed.py images FOLDER [--encoder NAME] [--rows 200]
    python scripts/encoding_speed.py memory FOLDER [--encoder NAME] [--rows 100]

The plain loop takes batches of 32 in the rows' order, which is random. Keep the machine quiet.
"""

import argparse
import random
import resource
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from retain.core.image_files import list_images
from retain.core.networks import has_bfloat16
from retain.data.features import EncoderSettings
from retain.data.texts import intents
from retain.models.pretrained import load_encoder

_PLAIN_BATCH = 32


def plain_texts(encoder: Any, texts: Sequence[str]) -> Tensor:
    tokens = encoder.tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
    states, mask = encoder.network(**tokens).last_hidden_state, tokens["attention_mask"][..., None]
    return (states * mask).sum(1) / mask.sum(1)


def plain_images(encoder: Any, paths: Sequence[Any]) -> Tensor:
    from torchvision.transforms import v2

    steps = [v2.ToImage(), v2.Resize(encoder.side, v2.InterpolationMode.BICUBIC)]
    prepare = v2.Compose([*steps, v2.CenterCrop(encoder.side)])
    return encoder(torch.stack([prepare(Image.open(path).convert("RGB")) for path in paths]))


@torch.no_grad()
def compare(encoder: Any, plain: Callable[..., Tensor], items: list[Any], labels: Tensor) -> None:
    encoder.encode(items[:8], progress=False)  # the first call pays for the libraries' set-up
    started = time.perf_counter()
    ours = encoder.encode(items, progress=False)
    between = time.perf_counter()
    starts = range(0, len(items), _PLAIN_BATCH)
    theirs = torch.cat([plain(encoder, items[start : start + _PLAIN_BATCH]) for start in starts])
    seconds, plain_seconds = between - started, time.perf_counter() - between

    means = torch.stack([theirs[labels == label].mean(0) for label in labels.unique()])
    answers = [torch.cdist(features, means).argmin(1) for features in (ours, theirs)]
    print(
        f"{len(items)} {encoder.kind}s, {torch.get_num_threads()} threads: {seconds:.1f} s; "
        f"plain loop {plain_seconds:.1f} s, {plain_seconds / seconds:.2f} times as long; "
        f"{(answers[0] == answers[1]).float().mean():.2%} of nearest class means agree"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["texts", "images", "memory"])
    parser.add_argument("folder", nargs="?", help="a folder of images for each class")
    parser.add_argument("--data", choices=["banking77", "clinc150"], default="banking77")
    parser.add_argument("--encoder")
    parser.add_argument("--rows", type=int)
    options = parser.parse_args()
    count = options.rows or {"texts": 1500, "images": 200, "memory": 100}[options.what]
    encoder = load_encoder(options.encoder, "text" if options.what == "texts" else "image")

    if options.what == "texts":
        data = intents(options.data, EncoderSettings())
        items, labels = list(data.items or ()), torch.cat([data.train.targets, data.test.targets])
    else:
        files = list_images(options.folder)
        names = sorted(set(files.labels or ()))
        items, labels = files.paths, torch.tensor([names.index(n) for n in files.labels or ()])
        print(f"bfloat16: {'yes' if has_bfloat16(encoder.device) else 'not on this processor'}")
    if options.what == "memory":
        for rows in (count, 10 * count):
            features = encoder.encode(items[:rows], progress=False)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(f"{rows} images: peak {peak:.0f} MiB, features {features.nbytes / 2**20:.1f} MiB")
        return
    chosen = random.Random(0).sample(range(len(items)), count)
    plain = plain_texts if options.what == "texts" else plain_images
    compare(encoder, plain, [items[row] for row in chosen], labels[chosen])


if __name__ == "__main__":
    main()
