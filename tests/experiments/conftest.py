from pathlib import Path

import pytest

import treecompress as tc

SAMPLE = Path(tc.__file__).parent / "experiments"


@pytest.fixture(scope="session")
def model():
    return tc.induce(tc.read_treebank(SAMPLE / "train.mrg"))


@pytest.fixture(scope="session")
def dev():
    return tc.read_treebank(SAMPLE / "dev.mrg")[:30]
