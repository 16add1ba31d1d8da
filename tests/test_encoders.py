import json
import shutil
import sys
import weakref

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from tiny_encoders import WORDS, save_text_encoder, save_timm_encoder

from retain.core.errors import RetainError
from retain.models import images, texts
from retain.models.finetuning import finetune
from retain.models.pretrained import load_encoder

_WORDS = np.random.default_rng(0)
TEXTS = ["", "Café", *(" ".join(_WORDS.choice(WORDS, n)) for n in _WORDS.integers(1, 40, 30))]
PIXELS = np.random.default_rng(0).integers(0, 256, (3, 32, 32, 3), dtype=np.uint8)
PICTURES = [Image.fromarray(pixels) for pixels in PIXELS]


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "encoder"


@pytest.fixture(autouse=True)
def in_float32(monkeypatch):
    monkeypatch.setattr(images, "has_bfloat16", lambda device: False)


@pytest.mark.parametrize(
    ("kind", "pooling", "limit"),
    [
        ("Bert", None, 24),
        ("Bert", {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, 24),
        ("Bert", {"pooling_mode": "cls"}, 24),
        ("Roberta", None, 22),
        ("GPT2", None, 24),
    ],
)
def test_texts_encode_as_they_do_one_at_a_time(folder, monkeypatch, kind, pooling, limit):
    monkeypatch.setattr(texts, "_BLOCK_TEXTS", 13)
    model, tokenizer = save_text_encoder(folder, kind, pooling=pooling)
    for text, features in zip(TEXTS, load_encoder(folder).encode(TEXTS), strict=True):
        ids = tokenizer(text, truncation=True, max_length=limit, return_tensors="pt").input_ids
        states = model(ids).last_hidden_state[0]
        torch.testing.assert_close(features, states[0] if pooling else states.mean(0))


def test_batches_of_texts_hold_little_padding(folder):
    _, tokenizer = save_text_encoder(folder)
    masks = [b["attention_mask"] for _, b in texts.token_batches(tokenizer, TEXTS * 30, 512)]
    assert sum(mask.sum() for mask in masks) > 0.95 * sum(mask.numel() for mask in masks)


def normalised(mean, std):
    return torch.tensor((PIXELS / 255 - mean) / std).permute(0, 3, 1, 2).float()


def test_a_timm_encoder_gives_what_enters_the_head(folder):
    model = save_timm_encoder(folder)
    inputs = normalised(model.pretrained_cfg["mean"], model.pretrained_cfg["std"])
    expected = model.forward_head(model.forward_features(inputs), pre_logits=True)
    encoder = load_encoder(folder, "image", image_size=32)
    torch.testing.assert_close(encoder.encode(PICTURES), expected)
    tensors = torch.tensor(PIXELS).permute(0, 3, 1, 2)
    for same in (tensors, tensors / 255):
        assert torch.equal(encoder.encode(same), encoder.encode(PICTURES))
    with pytest.raises(RetainError, match="pixels from 0 to 1"):
        encoder.encode(inputs)


def test_a_timm_transformer_takes_another_size(folder):
    save_timm_encoder(folder, "test_vit")
    assert load_encoder(folder, image_size=48).encode(PICTURES).shape == (3, 64)


@pytest.mark.parametrize("kind", ["ViT", "ResNet"])
def test_a_transformers_image_encoder_gives_what_enters_the_head(folder, kind):
    if kind == "ViT":
        sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
        config = transformers.ViTConfig(image_size=32, intermediate_size=8, **sizes)
    else:
        config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])
    model = transformers.AutoModelForImageClassification.from_config(config).eval()
    model.save_pretrained(folder)
    with pytest.raises(RetainError, match="has no image processor"):
        load_encoder(folder)
    transformers.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder)
    features = load_encoder(folder).encode(PICTURES)
    torch.testing.assert_close(model.classifier(features), model(normalised(0.5, 0.5)).logits)


def test_bfloat16_changes_the_features_little(folder, monkeypatch):
    save_timm_encoder(folder)
    encoder = load_encoder(folder, image_size=32)
    exact = encoder.encode(PICTURES)
    monkeypatch.setattr(images, "has_bfloat16", lambda device: True)
    rounded = encoder.encode(PICTURES)
    assert rounded.dtype == torch.float32
    assert 0 < (rounded - exact).norm() < 0.03 * exact.norm()


def test_only_one_batch_of_images_is_in_memory(folder, monkeypatch):
    save_timm_encoder(folder)
    monkeypatch.setattr(images, "_BATCH_PIXELS", 4 * 32 * 32)
    encoder, batches, alive = load_encoder(folder, image_size=32), [], []

    def count(_, inputs):
        batches.append(weakref.ref(inputs[0]))
        alive.append(sum(len(batch()) for batch in batches if batch() is not None))

    encoder.register_forward_pre_hook(count)
    encoder.encode(PICTURES * 8)
    assert alive == [4] * 6


def test_a_fingerprint_follows_the_weights_and_the_pooling_but_not_the_folder(tmp_path):
    save_text_encoder(tmp_path / "first")
    save_text_encoder(tmp_path / "weights", seed=1)
    save_text_encoder(tmp_path / "pooling", pooling={"pooling_mode": "cls"})
    shutil.copytree(tmp_path / "first", tmp_path / "copy")
    fingerprint = load_encoder("first").fingerprint
    assert load_encoder("copy", "text", fingerprint).name == str(tmp_path.resolve() / "copy")
    for other in ("weights", "pooling"):
        with pytest.raises(RetainError, match="is not the encoder that the model was trained on"):
            load_encoder(other, "text", fingerprint)


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_checkpoints_own_code_is_never_run(folder, tmp_path):
    save_text_encoder(folder)
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    edit_config(folder, model_type="own", auto_map={"AutoConfig": "own.C", "AutoModel": "own.M"})
    with pytest.raises(RetainError, match="needs code of its own"):
        load_encoder(folder)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: (f / "model.safetensors").rename(f / "pytorch_model.bin"), "are pickles"),
        (lambda f: (f / "model.safetensors").write_bytes(b"cut"), "cannot be loaded"),
        (lambda f: (f / "config.json").write_text("{"), "config.json cannot be loaded"),
        (lambda f: (f / "config.json").unlink(), "has no config.json"),
        (lambda f: [path.unlink() for path in f.glob("tokenizer*")], "has no tokenizer"),
        (lambda f: edit_config(f, num_hidden_layers=2), "lacks weights of BertModel"),
        (shutil.rmtree, "is not a model's folder"),
    ],
)
def test_a_bad_checkpoint_is_named(folder, damage, message):
    save_text_encoder(folder)
    damage(folder)
    with pytest.raises(RetainError, match=message):
        load_encoder(folder)


def test_an_encoder_of_the_other_kind_is_refused(folder):
    save_text_encoder(folder)
    with pytest.raises(RetainError, match="encodes texts, but the data holds images"):
        load_encoder(folder, "image")


def test_a_name_is_downloaded_without_code_or_pickles(folder, monkeypatch):
    import huggingface_hub

    def download(repository, revision, allow_patterns, ignore_patterns, **_):
        assert (repository, revision) == ("owner/model", "v2")
        offered = ["model.safetensors", "own.py", "pytorch_model.bin", "1_Pooling/config.json"]
        taken = huggingface_hub.utils.filter_repo_objects(
            offered, allow_patterns=allow_patterns, ignore_patterns=ignore_patterns
        )
        assert list(taken) == ["model.safetensors", "1_Pooling/config.json"]
        return str(folder)

    save_text_encoder(folder)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    assert load_encoder("owner/model@v2").name == "owner/model@v2"


@pytest.mark.parametrize(("package", "name"), [("timm", "timm/a"), ("transformers", "owner/a")])
def test_a_missing_extra_is_named_with_its_command(monkeypatch, package, name):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(RetainError, match=rf"need {package}.*pip install '.\[pretrained\]'"):
        load_encoder(name)


def test_fine_tuning_parts_the_classes_and_repeats_for_a_seed(folder):
    save_text_encoder(folder)
    labels = torch.tensor([text.count("card") > 1 for text in TEXTS]).long() + 3

    def features(epochs):
        encoder = load_encoder(folder)
        if epochs:
            finetune(encoder, TEXTS, labels, epochs, lr=0.01, seed=0)
        return encoder.encode(TEXTS)

    def gap(rows):
        return (rows[labels == 3].mean(0) - rows[labels == 4].mean(0)).norm()

    tuned = features(20)
    assert gap(tuned) > 3 * gap(features(0))
    assert torch.equal(tuned, features(20))
