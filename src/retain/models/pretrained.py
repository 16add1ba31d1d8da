"""Loading a pretrained encoder by its name or folder."""

from pathlib import Path

from retain.core.errors import RetainError
from retain.core.files import user_path
from retain.models.encoder import Encoder, Kind
from retain.models.hub import locate, read_config, require
from retain.models.images import timm_encoder, transformers_encoder
from retain.models.texts import TextEncoder

DEFAULT_ENCODERS = {
    "text": "sentence-transformers/all-MiniLM-L6-v2",
    "image": "facebook/dinov2-small",
}


def load_encoder(
    name: str | Path | None,
    kind: Kind | None = None,
    fingerprint: str | None = None,
    image_size: int | None = None,
) -> Encoder:
    """The encoder in a folder or on the Hugging Face Hub; None is the default for `kind`.

    It is refused if it is not of `kind`, or if it has another `fingerprint`.
    """
    name = name or DEFAULT_ENCODERS[kind or "text"]
    if not user_path(name).is_dir():
        require("timm" if str(name).startswith("timm/") else "transformers")  # before downloading
    folder = locate(name)
    if folder == user_path(name):
        name = folder.resolve()  # a model file may be opened from any working directory
    config = read_config(folder / "config.json")
    is_timm = "architecture" in config
    has_images = is_timm or (folder / "preprocessor_config.json").is_file()
    if not has_images and "num_channels" in config:
        raise RetainError(f"{name} has no image processor; add it with processor.save_pretrained")
    found = "image" if has_images else "text"
    if kind not in (None, found):
        raise RetainError(f"{name} encodes {found}s, but the data holds {kind}s")

    encoder: Encoder
    if has_images:
        encoder = (timm_encoder if is_timm else transformers_encoder)(str(name), folder, image_size)
    else:
        encoder = TextEncoder(str(name), folder)
    if fingerprint is not None and fingerprint != encoder.fingerprint:
        raise RetainError(
            f"{name} is not the encoder that the model was trained on: "
            "its weights or its preparation of inputs differ"
        )
    return encoder
