import shutil

import pytest

from helpers import PACKS, files
from real_kernel import kernel_in

ECHO = '''from workbench import Finding, tool
asked = []

@tool(patterns=["."])
def listen(case):
    """Notes the question."""
    asked.append((case.question, case.user))
'''


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    with kernel_in(tmp_path_factory.mktemp("agent")) as started:
        started.run(ECHO)
        yield started


@pytest.mark.parametrize(
    "question",
    [
        'What is {"a": 1} in $HOME, isn\'t it?',
        "export limits for steel",
        "load times?",
        "sources of the Nile",
        "tools needed to fit a tap",
        "trace elements in water",
        "tune a guitar",
        "config 在哪里？",
    ],
)
def test_a_question_arrives_unchanged_even_if_it_starts_like_a_command(kernel, question):
    for cell in (f"%agent {question}", f"%%agent\n{question}", f'"""A docstring."""\n%agent ask {question}'):
        assert "For review" in kernel.run(cell)
        assert kernel.run("print(asked.pop()[0])") == question


def test_options_come_before_the_question(kernel):
    kernel.run("who = 'ann'\n%agent --user {who} --format -o found is --refresh for {who}?")
    assert kernel.run("print(asked.pop(), found.status)") == "('is --refresh for ann?', 'ann') manual_review"
    assert "Notes the question." in kernel.run("%agent tools")


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("%agent load nowhere", "no pack at nowhere"),
        ("%agent sources gone/", "no file or folder"),
        ("%agent --user $who hello", "taken literally"),
        ("%agent --usr ann hello", "unrecognized"),
        ("%agent config treshold=0.8", "unknown key"),
        ("%agent config threshold=8", "less than or equal to 1"),
        ("%agent trace 99999", "no verdict 99999"),
        ("%agent tune", "no labels"),
        ("%%agent\n ", "empty"),
    ],
)
def test_bad_input_is_one_line(kernel, cell, cause):
    output = kernel.run(cell)
    assert cause in output
    assert len(output.splitlines()) == 1


def test_from_a_pack_to_an_export_and_a_saved_trace(tmp_path):
    shutil.copytree(PACKS / "pensions", tmp_path / "pack")
    files(tmp_path / "my docs", **{"<img src=x>_md": "Nothing."})
    with kernel_in(tmp_path) as kernel:
        assert "pension_eligibility" in kernel.run("%agent load pack")
        assert "4 rows" in kernel.run('%agent sources pack/samples "my docs" --authority 2')
        assert "<img" not in kernel.data[-1]["text/html"]
        assert kernel.run("%agent Is M-1001 eligible for a pension?").startswith("Yes")
        kernel.run("%agent trace --save trace.json\n%agent config threshold=0.95\n%agent export")
        assert "Verified" in kernel.run("%agent recheck trace.json")
        code = "from workbench import Agent\nAgent.from_yaml('agent.yaml').ask('Is M-1001 eligible for a pension?')"
        assert "too weak to verify" in kernel.run(code)
        assert "under the threshold 0.95" in kernel.run(code + ".detail")
        assert "of which 1 verified" in kernel.run("%agent stats")
