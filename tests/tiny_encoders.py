"""Tiny random checkpoints of the real classes, so that tests need no download."""

import json

import numpy as np
import torch
from PIL import Image

WORDS = ["card", "lost", "money", "send", "my", "the", "is", "late", "rate", "cafe"]


def save_text_encoder(folder, kind="Bert", seed=0, pooling=None):
    import transformers

    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    config = getattr(transformers, f"{kind}Config")(
        vocab_size=len(vocabulary),
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=16,
        max_position_embeddings=24,
    )
    torch.manual_seed(seed)
    model = transformers.AutoModel.from_config(config).eval()
    tokenizer = transformers.BertTokenizer(vocab={word: n for n, word in enumerate(vocabulary)})
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    if pooling:
        (folder / "1_Pooling").mkdir()
        (folder / "1_Pooling" / "config.json").write_text(json.dumps(pooling))
    return model, tokenizer


def save_timm_encoder(folder, architecture="test_resnet", **arguments):
    import timm

    torch.manual_seed(0)
    model = timm.create_model(architecture, **arguments).eval()
    folder.mkdir()
    timm.models._hub.save_for_hf(model, folder, model_args=arguments, safe_serialization=True)
    return model


def save_images(folder, counts, size=(12, 12)):
    """A folder for each class, whose images are noise around a colour of its own."""
    generator = np.random.default_rng(0)
    for number, (name, count) in enumerate(counts.items()):
        (folder / name).mkdir(parents=True)
        colour = np.array([number & 1, number >> 1 & 1, number >> 2 & 1]) * 200
        for image in range(count):
            pixels = colour + generator.integers(0, 56, (*size, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(folder / name / f"{image}.png")
