import pytest

from treecompress.treebank.read import read_treebank, to_brackets


@pytest.fixture
def read(tmp_path):
    """Save text or bytes as a file, and read it as a treebank."""

    def save_and_read(content, name="trees.mrg", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_treebank(path, **options)

    return save_and_read


@pytest.fixture
def lines(read):
    """The same, giving each cleaned tree as text without its root."""
    return lambda *arguments, **options: [
        to_brackets(tree)[6:-1] for tree in read(*arguments, **options).flat
    ]
