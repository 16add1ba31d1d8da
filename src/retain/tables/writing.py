"""Writing predictions."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from retain.files import replacing


def write_predictions(path: str | Path, columns: Mapping[str, np.ndarray | Sequence]) -> None:
    with replacing(Path(path)) as draft:
        pd.DataFrame(dict(columns)).to_csv(draft, index=False)
