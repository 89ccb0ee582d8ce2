import re
import shlex
import shutil

import pytest

from helpers import DATA, PACKS, ROOT
from workbench.cli import main
from workbench.config.loading import read_config

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    text = page.read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    shutil.copytree(DATA, "data")
    shutil.copytree(PACKS, "extensions")
    for language, code in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(code, {})
        elif language == "yaml":
            (tmp_path / "example.yaml").write_text(code, encoding="utf-8")
            read_config("example.yaml", trust_code=True)
        for command in re.findall(r"^workbench (.*)", code * (language == "sh"), re.MULTILINE):
            with pytest.raises(SystemExit) as ended:
                main(shlex.split(command))
            assert not ended.value.code
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            assert f"# {anchor.replace('-', ' ')}\n" in linked.read_text(encoding="utf-8").lower()
