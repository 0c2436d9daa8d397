from pathlib import Path

import pytest

import nn_core


@pytest.fixture(scope="session")
def samples():
    """Small model files of our own."""
    return Path(__file__).with_name("data")


@pytest.fixture
def load_text(tmp_path):
    def load(text):
        (tmp_path / "model").write_bytes(text.encode() if isinstance(text, str) else text)
        return nn_core.load(tmp_path / "model")

    return load


@pytest.fixture
def load_edited(samples, load_text):
    """Load a sample after replacing some pieces of its text."""

    def load(name, *edits):
        text = (samples / name).read_text()
        for old, new in edits:
            assert old in text
            text = text.replace(old, new)
        return load_text(text)

    return load
