"""Image encoders of timm and transformers."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import interpolate

from retain.core.errors import RetainError
from retain.core.image_files import as_rgb, read_image, square
from retain.core.networks import has_bfloat16
from retain.models.encoder import Encoder
from retain.models.hub import load_preprocessor, load_transformers, loading, read_config, require

_BATCH_PIXELS = 8 * 224 * 224
_ACCELERATOR_FACTOR = 8  # a GPU needs larger batches to be kept busy


class ImageEncoder(Encoder):
    """Encodes the central square of each image. An item is a path, a PIL image or a tensor."""

    kind = "image"

    def __init__(
        self, name: str, network: nn.Module, side: int, mean: Sequence[float], std: Sequence[float]
    ) -> None:
        super().__init__(name, network)
        self.side, self.mean, self.std = side, list(mean), list(std)
        with torch.no_grad(), loading(name):
            self.width = self(torch.zeros(1, 3, side, side)).shape[1]

    def preparation(self) -> Any:
        return [self.side, self.mean, self.std]

    def batches(self, items: Sequence[Any]) -> Iterator[tuple[range, Tensor]]:
        device = self.device
        count = max(1, _BATCH_PIXELS // self.side**2)
        count *= 1 if device.type == "cpu" else _ACCELERATOR_FACTOR
        for start in range(0, len(items), count):
            rows = range(start, min(start + count, len(items)))
            pixels = torch.stack([self._pixels(items[row]) for row in rows])
            with torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device)):
                features = self(pixels.to(device))
            yield rows, features

    def forward(self, pixels: Tensor) -> Tensor:
        mean, std = torch.tensor([self.mean, self.std], device=pixels.device)[..., None, None]
        return self.network((pixels / 255 - mean) / std)

    def _pixels(self, item: str | Path | Image.Image | Tensor) -> Tensor:
        if isinstance(item, Tensor):
            item = _picture(item)
        image = as_rgb(item) if isinstance(item, Image.Image) else read_image(item, self.side)
        pixels = torch.from_numpy(square(image, min(self.side, *image.size))).float()
        if pixels.shape[-1] == self.side:
            return pixels
        # torch enlarges with a sharper kernel than Pillow's, which blurs small images.
        return interpolate(pixels[None], self.side, mode="bicubic")[0].clamp(0, 255)


def _picture(values: Tensor) -> Image.Image:
    if values.ndim != 3 or len(values) not in (1, 3, 4):
        raise RetainError(
            f"an encoder needs texts or images, not rows of shape {list(values.shape)}"
        )
    if values.is_floating_point():
        if not 0 <= values.min() <= values.max() <= 1:
            raise RetainError("an encoder normalises images itself: give it pixels from 0 to 1")
        values = (values * 255).round().byte()
    return Image.fromarray(values.permute(1, 2, 0).squeeze(2).numpy())


def timm_encoder(name: str, folder: Path, side: int | None) -> ImageEncoder:
    timm = require("timm")
    # Transformers must resample their position embeddings for another size; CNNs take any.
    is_fixed = read_config(folder / "config.json").get("pretrained_cfg", {}).get("fixed_input_size")
    resized = {"img_size": side} if side and is_fixed else {}
    with loading(name):
        network = timm.create_model(
            f"local-dir:{folder}", pretrained=True, num_classes=0, **resized
        )
    config = network.pretrained_cfg
    side = side or config["input_size"][-1]
    # Convolutions are a fifth faster in this layout, which every timm model supports.
    network.to(memory_format=torch.channels_last)
    return ImageEncoder(name, network, side, config["mean"], config["std"])


def transformers_encoder(name: str, folder: Path, side: int | None) -> ImageEncoder:
    model = load_transformers("AutoModel", folder, unused=("pooler",))
    processor = load_preprocessor("AutoImageProcessor", folder)
    size = processor.crop_size if getattr(processor, "do_center_crop", False) else processor.size
    side = side or size.get("height") or size.get("shortest_edge")
    mean, std = (processor.image_mean, processor.image_std)
    if not processor.do_normalize:
        mean, std = [0.0] * 3, [1.0] * 3
    return ImageEncoder(name, _Pooled(getattr(model, "vision_model", model)), side, mean, std)


class _Pooled(nn.Module):
    """One vector an image, from a model of transformers."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        if hasattr(getattr(model, "pooler", None), "dense"):
            model.pooler = None  # ViT's, which its classifiers neither use nor save
        self.model = model

    def forward(self, pixels: Tensor) -> Tensor:
        outputs = self.model(pixel_values=pixels)
        pooled = outputs.get("pooler_output")
        return outputs.last_hidden_state[:, 0] if pooled is None else pooled.flatten(1)
