"""Compare image encoders that a small CPU can run, and write their table in docs/pretrained.md.

    python scripts/image_encoders.py FOLDER

FOLDER has a folder of training images for each class of CIFAR-100. Ten images of each of 30
classes are encoded, and a linear head is cross-validated on them in five folds.
"""

import sys
import time

import numpy as np
from pages import DOCS, replace_block, spread, table
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import normalize

from retain.core.image_files import list_images
from retain.models.pretrained import load_encoder

ENCODERS = [
    "facebook/dinov2-small",
    "timm/vit_small_patch16_224.augreg_in21k",
    "timm/resnet18.a1_in1k",
]


def main(folder: str) -> None:
    files = list_images(folder)
    labels = np.array(files.labels)
    chosen = np.concatenate([np.flatnonzero(labels == c)[:10] for c in np.unique(labels)[:30]])
    rows = []
    for name in ENCODERS:
        encoder = load_encoder(name)
        started = time.process_time()
        features = encoder.encode([files.paths[row] for row in chosen])
        rate = len(chosen) / (time.process_time() - started)
        scores = cross_val_score(LogisticRegression(C=30), normalize(features), labels[chosen])
        rows.append([f"`{name}`", encoder.width, spread(list(scores), 100), f"{rate:.0f}"])
        print(rows[-1], flush=True)
    header = ["Encoder", "Features", "Accuracy, % ± over folds", "Images a second of CPU time"]
    replace_block(DOCS / "pretrained.md", "image-encoders", table(header, rows))


if __name__ == "__main__":
    main(sys.argv[1])
