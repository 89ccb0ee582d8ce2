"""The manual's examples run, and its links lead to files and headings that exist."""

import re
import shlex
import shutil

import pytest

from helpers import DATA, PACKS, ROOT
from workbench.cli import main
from workbench.config.loading import read_config

PAGES = [*sorted(ROOT.glob("README*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
CODE_BLOCK = re.compile(r"```(\w+)\n(.*?)```", re.DOTALL)
LOCAL_LINK = re.compile(r"\]\((?!http)([^)#]*)#?([^)]*)\)")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def prose_of(page):
    return CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors_of(page):
    """Return the anchors that GitHub makes from the headings of a page."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def run_workbench_commands(script):
    for command in re.findall(r"^workbench (.*)", script, re.MULTILINE):
        with pytest.raises(SystemExit) as ended:
            main(shlex.split(command, comments=True))
        assert not ended.value.code, command


@each_page
def test_examples_run(page, tmp_path, monkeypatch):
    """The examples of a page run in order and share their variables, as the cells of a notebook do."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(DATA, "data")
    shutil.copytree(PACKS, "extensions")
    variables = {"__name__": "__main__"}
    text = page.read_text(encoding="utf-8")
    for block in CODE_BLOCK.finditer(text):
        language, code = block.groups()
        if language == "python":
            # The leading newlines make a traceback point at the line of the page.
            lines_before = "\n" * text.count("\n", 0, block.start(2))
            exec(compile(lines_before + code, page, "exec"), variables)
        elif language == "yaml":
            (tmp_path / "example.yaml").write_text(code, encoding="utf-8")
            read_config("example.yaml", trust_code=True)
        elif language == "sh":
            run_workbench_commands(code)


@each_page
def test_links_lead_to_files_and_headings(page):
    for target, anchor in LOCAL_LINK.findall(prose_of(page)):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            assert anchor in anchors_of(linked), f"{target}#{anchor}"
