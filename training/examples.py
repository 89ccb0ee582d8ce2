"""Reads the example files and expands them into training examples. README.md describes the format."""

import json
import random
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import wordfreq

from workbench.conversation import gate
from workbench.text.normalize import has_chinese

FOLDER = Path(__file__).parent
_HEADER = re.compile(r"\[([a-z]+)(?: ([a-z]+))?\]")
_CHOICE = re.compile(r"\{([^{}]*\|[^{}]*)\}")
_COMMON_WORDS = 1000
_EXPLAINED_FAILURES = 60
_LONG_ANSWERS = 100
_LANGUAGE_CODES = {"english": "en", "chinese": "zh"}
_ENDINGS = {"english": ("", "", "?", "?", "."), "chinese": ("", "", "？", "？", "。")}


class Example(NamedTuple):
    """A labelled text. `line` is the line of the example file that it was made from."""

    text: str
    kind: str
    line: str


def read_lines(file: Path) -> Iterator[tuple[str, str, str]]:
    """Yield each line of an example file with the kind and the form that its section names."""
    kind = ""
    form = ""
    for line in file.read_text(encoding="utf-8").splitlines():
        if header := _HEADER.fullmatch(line):
            kind, form = header.groups("")
        elif line:
            yield line, kind, form


def expand(line: str, rounds: int = 1) -> list[str]:
    """Fill in a line's `{one|other}` choices, so that each alternative is used at least `rounds` times."""
    generator = random.Random(line)
    parts = _CHOICE.split(line)
    choices = [part.split("|") if index % 2 else [part] for index, part in enumerate(parts)]
    texts = []
    for _ in range(rounds):
        for alternatives in choices:
            generator.shuffle(alternatives)
        for turn in range(max(map(len, choices))):
            text = "".join(alternatives[turn % len(alternatives)] for alternatives in choices)
            texts.append(" ".join(text.split()))
    return list(dict.fromkeys(texts))


def question_examples(language: str) -> list[Example]:
    """Return the questions of "english" or "chinese", each as written and inside the frames of frames.toml."""
    frames = _frames(language)
    examples = []
    for line, kind, form in read_lines(FOLDER / "questions" / f"{language}.txt"):
        generator = random.Random(line)
        for text in expand(line):
            framed = [(text, kind), (generator.choice(frames[form]).format(text), kind)]
            if (kind, form) == ("action", "command"):
                framed.append((generator.choice(frames["wish"]).format(text), kind))
                framed.append((generator.choice(frames["instructions"]).format(text), "ordinary"))
            elif (kind, form) == ("ordinary", "command") and generator.random() < 0.5:
                framed.append((generator.choice(frames["wish"]).format(text), kind))
            if kind in ("live", "recent") and generator.random() < 0.3:
                framed.append((generator.choice(frames[kind]).format(text), kind))
            if generator.random() < 0.15:
                framed.append((generator.choice(frames["background"]).format(text), kind))
            if kind != "ordinary" and generator.random() < 0.05:
                framed.append((generator.choice(frames["quotation"]).format(text), "ordinary"))
            for wording, label in framed:
                examples.append(Example(wording + generator.choice(_ENDINGS[language]), label, line))
    listed = {example.line for example in examples}
    for text in _standalone_questions():
        if text not in listed and has_chinese(text) == (language == "chinese"):
            examples.append(Example(text, "ordinary", text))
    return examples


def _frames(language: str) -> dict[str, list[str]]:
    frames = tomllib.loads((FOLDER / "questions" / "frames.toml").read_text(encoding="utf-8"))
    return dict(frames[language])


def _standalone_questions() -> list[str]:
    """Return the context gate's examples that need no history. The example files list those that are not ordinary."""
    lines = gate.WEIGHTS.with_suffix(".jsonl").read_text(encoding="utf-8").splitlines()
    return sorted({row["question"] for row in map(json.loads, lines) if not row["needs"]})


def answer_examples() -> list[Example]:
    """Return the answers, failures and refusals of both languages.

    Example questions and common words are added as answers. They teach that other text is not a failure or a refusal.
    Several questions in a row stand for a long answer.
    """
    examples = []
    for language, code in _LANGUAGE_CODES.items():
        written = [
            Example(text, kind, line)
            for line, kind, _ in read_lines(FOLDER / "answers" / f"{language}.txt")
            for text in expand(line, rounds=2)
        ]
        questions = [
            Example(text, "answer", line)
            for line, kind, _ in read_lines(FOLDER / "questions" / f"{language}.txt")
            for text in expand(line)[: 3 if kind == "ordinary" else 1]
        ]
        listed = {example.text.lower() for example in written}
        words = [word for word in wordfreq.top_n_list(code, _COMMON_WORDS) if word not in listed]
        examples += [*written, *questions, *(Example(word, "answer", word) for word in words)]

        generator = random.Random(language)
        explanations = _frames(language)["explanation"]
        failures = [example for example in written if example.kind == "failure"]
        for failure in generator.sample(failures, _EXPLAINED_FAILURES):
            examples.append(Example(generator.choice(explanations).format(failure.text), "answer", failure.line))
        for _ in range(_LONG_ANSWERS):
            text = " ".join(question.text for question in generator.sample(questions, generator.randint(2, 8)))
            examples.append(Example(text, "answer", text))
    return examples
