"""Folders of images, as people keep them."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from retain.core.errors import RetainError, one_line
from retain.core.files import user_path

# Named, since Pillow would otherwise hand a PostScript file to Ghostscript, whatever its suffix.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "PPM")
_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif", ".tif", ".tiff"),
    *(".bmp", ".gif", ".ppm", ".pgm", ".pbm"),
    *(".heic", ".heif"),  # unreadable, but a phone's photographs must not be skipped as stray files
}
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir"}  # they hold metadata and thumbnails under images' names
TRAIN_FOLDERS = ("train", "training")
TEST_FOLDERS = ("test", "testing", "val", "valid", "validation")


@dataclass(frozen=True)
class ImageFiles:
    paths: list[Path]
    labels: list[str] | None  # each image's class folder; None unless all are in one
    notes: list[str]  # what was left out


def list_images(folder: str | Path, labelled: bool = True) -> ImageFiles:
    """The images at any depth, in the order of their paths. A top-level folder names a class.

    With `labelled`, images outside every class folder are left out.
    """
    folder = user_path(folder)
    files = list(_walk(folder, frozenset()))
    paths = [path for path in files if path.suffix.lower() in _SUFFIXES]
    if not paths:
        raise RetainError(f"{folder} holds no images (JPEG, PNG, WebP, AVIF, TIFF, BMP or GIF)")
    notes = _left_out([f for f in files if f.suffix.lower() not in _SUFFIXES], "not images")
    loose = [path for path in paths if path.parent == folder]
    if loose and not labelled:
        return ImageFiles(paths, None, notes)

    paths = [path for path in paths if path.parent != folder]
    if not paths:
        raise RetainError(f"{folder} needs a folder of images for each class, such as cats/")
    depth = len(folder.parts)
    # macOS spells accents in file names differently from other systems.
    labels = [unicodedata.normalize("NFC", path.parts[depth]) for path in paths]
    is_nested = any(len(path.parts) > depth + 2 for path in paths)
    if (
        labelled
        and is_nested
        and {label.lower() for label in labels} <= {*TRAIN_FOLDERS, *TEST_FOLDERS}
    ):
        raise RetainError(
            f"{folder} holds splits of a data set, not classes; name one, "
            f"such as {folder / labels[-1]}"
        )
    return ImageFiles(paths, labels, notes + _left_out(loose, "in no class's folder"))


def read_image(path: str | Path, side: int | None = None) -> Image.Image:
    """The picture in RGB, as a viewer shows it: upright, and on white where it is transparent.

    `side` is the size it will be shrunk to, which lets a large JPEG be decoded at a smaller scale.
    """
    try:
        with Image.open(path, formats=_FORMATS) as image:
            if side:
                image.draft(None, (2 * side, 2 * side))
            return as_rgb(ImageOps.exif_transpose(image))
    except UnidentifiedImageError as error:
        if Path(path).suffix.lower() in (".heic", ".heif"):
            raise RetainError(f"{path} is HEIC, which cannot be read; export it as JPEG") from error
        raise RetainError(f"{path} is damaged or not an image; replace or delete it") from error
    except Exception as error:  # Pillow's decoders and its EXIF code share no kind of error
        raise RetainError(f"the image {path} cannot be read ({one_line(error)})") from error


def as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow would cut 16-bit and float values off at 255
        values = np.asarray(image) / (1 if image.mode == "F" else 65535)
        if not 0 <= values.min() <= values.max() <= 1:
            raise RetainError("its pixels have no known range; save it with 8 or 16 bits")
        image = Image.fromarray((values * 255).round().astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("RGB")


def square(image: Image.Image, side: int) -> np.ndarray:
    """The largest square at the centre of an RGB image, resized, as uint8 [3, side, side]."""
    fitted = ImageOps.fit(image, (side, side), Image.Resampling.BICUBIC)
    return np.array(fitted).transpose(2, 0, 1)


def _walk(folder: Path, parents: frozenset[Path]) -> Iterator[Path]:
    """Files that are not hidden. Links are followed, unless they lead in a circle."""
    if (real := folder.resolve()) in parents:
        return
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        if path.name.startswith(".") or path.name in _SYSTEM_FOLDERS:
            continue
        if path.is_dir():
            yield from _walk(path, parents | {real})
        else:
            yield path


def _left_out(paths: list[Path], reason: str) -> list[str]:
    others = f" and {len(paths) - 1:,} more" if len(paths) > 1 else ""
    return [f"left out, as {reason}: {paths[0]}{others}"] if paths else []
