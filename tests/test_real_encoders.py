"""The default encoders, downloaded from the Hugging Face Hub. `make test-pretrained` runs these."""

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.datasets import load_digits

from retain.models.pretrained import load_encoder

pytestmark = pytest.mark.pretrained


def test_the_text_encoder_gives_the_similarities_that_sentence_transformers_documents():
    texts = ["The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium."]
    # A model file stores this, so it must outlast new releases of transformers.
    encoder = load_encoder(None, "text", fingerprint="894d3fbca2aa13c5e0abd622afe43522")
    features = encoder.encode(texts)
    similarities = torch.cosine_similarity(features[[0, 0, 1]], features[[1, 2, 2]])
    np.testing.assert_allclose(similarities, [0.6660, 0.1046, 0.1411], atol=1e-3)


def test_the_image_encoder_learns_a_folder_of_digits_in_two_tasks(tmp_path, train):
    digits = load_digits()
    for label in range(4):
        (folder := tmp_path / "digits" / str(label)).mkdir(parents=True)
        for number, pixels in enumerate(digits.images[digits.target == label][:25]):
            Image.fromarray((pixels * 15).astype(np.uint8)).save(folder / f"{number}.png")
    data = "data=folder data.path=digits model=pretrained scenario.steps=300 eval.every=null"
    assert train(data)["final"] >= 0.8
    assert train(f"{data} strategy=finetune", "finetune")["final"] <= 0.6
