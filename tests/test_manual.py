"""The examples of the README and the guides run, in order, on the demo's samples.

Blocks marked `console` install, download or never end, and are left out.
"""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from rainahead.api.demo import RADAR, STATION

ROOT = Path(__file__).parents[1]
GUIDES = [
    ROOT / "README.md",
    ROOT / "docs" / "extending.md",
    ROOT / "docs" / "figures.md",
    *sorted((ROOT / "docs" / "guides").glob("*.md")),
]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, run):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    (tmp_path / "rainahead-demo").mkdir()
    for sample in (RADAR, STATION):
        shutil.copy(sample, "rainahead-demo")
    blocks = re.findall(r"^```(sh|python|toml)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)
    assert blocks
    names = {}
    for language, text in blocks:
        if named := re.match(r"# (\S+\.(toml|py))\b", text):
            Path(named[1]).write_text(text, encoding="utf-8")
        elif language == "python":
            exec(text, names)
        elif language == "sh":
            for line in re.sub(r"--minutes \d+", "--steps 2", text).splitlines():
                program, *arguments = shlex.split(line, comments=True)
                code, _, errors = run(*arguments)
                assert (program, code) == ("rainahead", 0), f"{line}\n{errors}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
