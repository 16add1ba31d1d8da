"""The default encoders, downloaded from the Hugging Face Hub. `make test-pretrained` runs these."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.datasets import load_digits, load_sample_images

from retain.models.pretrained import load_encoder

pytestmark = pytest.mark.pretrained


def test_the_text_encoder_gives_the_similarities_that_sentence_transformers_documents():
    texts = ["The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium."]
    # A model file stores this, so it must outlast new releases of transformers.
    encoder = load_encoder(None, "text", fingerprint="894d3fbca2aa13c5e0abd622afe43522")
    features = encoder.encode(texts)
    similarities = torch.cosine_similarity(features[[0, 0, 1]], features[[1, 2, 2]])
    np.testing.assert_allclose(similarities, [0.6660, 0.1046, 0.1411], atol=1e-3)


def save_digits(root, classes, count):
    digits = load_digits()
    for label in range(classes):
        (folder := Path(root, str(label))).mkdir(parents=True)
        for number, pixels in enumerate(digits.images[digits.target == label][:count]):
            Image.fromarray((pixels * 15).astype(np.uint8)).save(folder / f"{number}.png")


def test_the_readmes_resnet_gains_classes_and_keeps_imagenets():
    save_digits("new_classes", 2, 25)
    readme = (Path(__file__).parents[1] / "README.md").read_text("utf-8")
    exec(re.search(r"```py\n(.*?)```", readme, re.DOTALL)[1], names := {})
    old, new = names["model"].eval(), names["result"].model
    real = torch.stack(
        [names["transform"](Image.fromarray(x)) for x in load_sample_images().images]
    )
    assert new.num_classes == 1002 and names["result"].report.held_out.after >= 0.7
    assert torch.equal(new(real).argmax(1), old(real).argmax(1))


def test_the_image_encoder_learns_a_folder_of_digits_in_two_tasks(train):
    save_digits("digits", 4, 25)
    data = "data=folder data.path=digits model=pretrained scenario.steps=300 eval.every=null"
    assert train(data)["final"] >= 0.8
    assert train(f"{data} strategy=finetune", "finetune")["final"] <= 0.6
