"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

import vivjax
from vivjax import cli

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]}
FENCED = re.compile(r"^```(sh|python)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def text_of(path):
    return path.read_text(encoding="utf-8")


@pytest.mark.parametrize("name", [name for name, path in PAGES.items() if FENCED.search(text_of(path))])
def test_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in FENCED.findall(text_of(PAGES[name])):
        if language == "python":
            exec(compile(code, name, "exec"), names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            program, *arguments = shlex.split(line, comments=True)
            assert (program, cli.main(arguments)) == ("vivjax", 0), line


@pytest.mark.parametrize("name", PAGES)
def test_indented_commands_parse(name):
    for line in re.findall(r"^    vivjax ([a-z].*)", text_of(PAGES[name]).replace("\\\n", " "), re.MULTILINE):
        options, rest = cli._parser().parse_known_args(shlex.split(line, comments=True))
        assert not rest or ("overrides" in options and rest[0].startswith("--config.")), line


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(PAGES[name])):
        target = PAGES[name].parent / (file or name)
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(target), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in anchors, file


def test_the_readme_lists_every_page_and_the_api_page_every_function():
    listed = re.findall(r"\(docs/(\w+\.md)", text_of(PAGES["README.md"]))
    assert {*listed, "README.md", "CHANGELOG.md"} == set(PAGES)
    assert [name for name in vivjax.__all__ if name not in text_of(PAGES["api.md"])] == []
