"""Every ``sh`` and ``python`` block of the manual runs, in order for each page, in a folder with three small files."""

import contextlib
import re
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_examples_run(page, cli, sample, dev_trees, tmp_path):
    for name in ("train.mrg", "dev.mrg"):
        shutil.copy(sample / name, tmp_path)
    (tmp_path / "sentences.txt").write_text(
        "".join(" ".join(words) + "\n" for words in dev_trees.sentences[:20])
    )
    names = {}
    with contextlib.chdir(tmp_path):
        for language, code in BLOCK.findall(page.read_text()):
            if language == "python":
                exec(code, names)
                continue
            for line in code.replace("\\\n", "").splitlines():
                words = shlex.split(line, comments=True)
                target = words[-1] if words[-2:-1] == [">"] else None
                assert words[0] == "treecompress"
                result = cli(*words[1 : -2 if target else None])
                assert result.exit_code == 0, (line, result.stderr)
                if target:
                    Path(target).write_bytes(result.stdout_bytes)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
