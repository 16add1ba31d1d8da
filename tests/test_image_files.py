import unicodedata

import numpy as np
import pytest
from PIL import ExifTags, Image
from tiny_encoders import save_images

from retain.core.errors import RetainError
from retain.core.image_files import list_images, read_image, square

GREY = np.arange(0, 240, 10, dtype=np.uint8).reshape(4, 6)
RGB = np.stack([GREY] * 3, axis=-1)


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("grey.bmp", Image.fromarray(GREY)),
        ("palette.gif", Image.fromarray(GREY)),
        ("cmyk.tif", Image.fromarray(RGB).convert("CMYK")),
        ("opaque.png", Image.fromarray(RGB).convert("RGBA")),
        ("deep.png", Image.fromarray(GREY.astype(np.uint16) * 257)),
        ("deep.tif", Image.fromarray(GREY.astype(np.uint16) * 257)),
        ("deep.pgm", Image.fromarray(GREY.astype(np.uint16) * 257)),
        ("float.tif", Image.fromarray(GREY.astype(np.float32) / 255)),
        ("ink.png", Image.fromarray(np.stack([0 * GREY, 255 - GREY], axis=-1))),
    ],
)
def test_every_way_to_save_a_picture_reads_the_same(name, image):
    image.save(name)
    np.testing.assert_array_equal(read_image(name), RGB)


@pytest.mark.parametrize("name", ["turned.png", "turned.tif", "turned.jpg"])
def test_a_photograph_is_turned_upright(name):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(RGB)).save(
        name, exif=exif, **{"quality": 100} if "jpg" in name else {}
    )
    np.testing.assert_allclose(np.array(read_image(name), float), RGB, atol=2)


def test_a_large_cmyk_jpeg_shrinks_to_the_same_square():
    smooth = Image.fromarray(RGB).resize((960, 640), Image.Resampling.BILINEAR)
    smooth.convert("CMYK").save("large.jpg", quality=95)
    small = read_image("large.jpg", side=32)
    assert small.size == (120, 80)
    np.testing.assert_allclose(square(small, 32).astype(float), square(smooth, 32), atol=3)


def test_stray_and_hidden_files_are_no_images(tmp_path):
    save_images(tmp_path, {"cat": 2, unicodedata.normalize("NFD", "éland"): 1, "cat/2024": 1})
    save_images(tmp_path, {".thumbnails": 1, "__MACOSX": 1, "cat/@eaDir": 1})
    (tmp_path / "cat" / "0.png").rename(tmp_path / "cat" / "0.PNG")
    (tmp_path / "cat" / "again").symlink_to(tmp_path)
    for name in ("cat/._0.png", "cat/Thumbs.db", "cover.jpg"):
        (tmp_path / name).write_text("x")
    found = list_images(tmp_path)
    assert [path.name for path in found.paths] == ["0.PNG", "1.png", "0.png", "0.png"]
    assert found.labels == ["cat", "cat", "cat", "éland"]
    assert ["Thumbs.db" in found.notes[0], "cover.jpg" in found.notes[1]] == [True, True]
    to_predict = list_images(tmp_path, labelled=False)
    assert (len(to_predict.paths), to_predict.labels) == (5, None)


def test_folders_without_classes_are_refused_for_training(tmp_path):
    with pytest.raises(RetainError, match="holds no images"):
        list_images(tmp_path)
    save_images(tmp_path, {"train/cat": 1, "test/cat": 1})
    with pytest.raises(RetainError, match="holds splits of a data set"):
        list_images(tmp_path)
    with pytest.raises(RetainError, match="needs a folder of images for each class"):
        list_images(tmp_path / "train" / "cat")


@pytest.mark.parametrize(
    ("name", "keep", "message"),
    [("a.png", 200, "cannot be read"), ("a.png", 0, "is damaged"), ("a.heic", 0, "is HEIC")],
)
def test_a_damaged_image_is_named(tmp_path, name, keep, message):
    save_images(tmp_path, {"cat": 1})
    (tmp_path / name).write_bytes((tmp_path / "cat" / "0.png").read_bytes()[:keep])
    with pytest.raises(RetainError, match=f"{name} {message}"):
        read_image(tmp_path / name)
