"""Runs only where RETAIN_DATA holds Fashion-MNIST."""

import os
from pathlib import Path

import pytest

REAL_DATA = os.environ.get("RETAIN_DATA", "")


@pytest.mark.skipif(not Path(REAL_DATA, "fashion-mnist").is_dir(), reason="needs Fashion-MNIST")
def test_the_second_papers_stream_runs_on_the_real_images(train, monkeypatch):
    monkeypatch.setenv("RETAIN_DATA", REAL_DATA)
    shortened = "scenario.initial_epochs=5 scenario.length=1000 eval.every=100"
    results = train(f"experiment=fashion_stream strategy=backward_query {shortened}")
    assert results["stream"]["count"] == 10
    assert results["stream"]["initial"] > 0.7
    assert results["stream"]["mean"] > 0.7
