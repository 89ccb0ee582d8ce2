"""An experiment: the learned bias against every control, on held-out questions. It is seeded, saved and resumable."""

import hashlib
import json
import random
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
import transformers

from workbench._core.outputs import write_output
from workbench._core.progress import progress
from workbench.attention import weights
from workbench.attention.bias import Bias
from workbench.attention.comparison import LEARNED, ExperimentResult
from workbench.attention.examples import GraphExample, render_triples
from workbench.attention.paths import PathScorer, parse_question
from workbench.attention.runner import Runner
from workbench.attention.training import fit_bias
from workbench.errors import InputError

# Part of a saved run's name. Raise it whenever fitting or a condition would give other answers.
RECIPE = 1
CONTROLS = PLAIN, MAJORITY, WALK, SHUFFLED, AS_TEXT, BLIND, PRUNED = (
    "no bias",
    "majority answer",
    "graph walk, no language model",
    "shuffled graph",
    "graph as text",
    "blind bias",
    "blind bias, pruned",
)
_HELD_OUT = 0.3


def shuffled(example: GraphExample, draw: random.Random) -> GraphExample:
    """Each edge leads to another edge's object. The text stays."""
    triples = example.graph.triples
    objects = draw.sample([triple.object for triple in triples], len(triples))
    return example.with_graph([(*triple[:2], other) for triple, other in zip(triples, objects, strict=True)])


def as_text(example: GraphExample) -> GraphExample:
    """The edges that can be reached, nearest first, after the text."""
    edges = sorted(example.reachable, key=lambda triple: example.distances[triple.subject])
    return replace(
        example, text=example.text + "\n\nGraph:\n" + "\n".join("{} -[{}]-> {}".format(*one) for one in edges)
    )


def pruned(example: GraphExample, runner: Runner) -> GraphExample:
    """Without the facts, or the sentences of prose, that cannot be reached from the question's entity."""
    if not example.reachable:
        return example
    if example.text == render_triples(example.graph.triples):
        return replace(example.with_graph(example.reachable), text=render_triples(example.reachable))
    prompt = runner.prompt(example)
    kept = {place.sentence for triple in example.reachable for place in prompt.places[triple]}
    spans = (
        prompt.text[prompt.offsets[one.start][0] : prompt.offsets[one[-1]][1]]
        for one in prompt.sentences
        if one in kept
    )
    return replace(example.with_graph(example.reachable), text=" ".join(map(str.strip, spans)) or example.text)


def _walked(example: GraphExample, scorer: PathScorer | None) -> str:
    paths, odds = (scorer or PathScorer())(parse_question(example))
    return paths[int(odds.argmax())][-1].end if paths else ""


def _digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, default=repr).encode()).hexdigest()[:12]


def _content(examples: Sequence[GraphExample]) -> list[Any]:
    return [(one.question, one.graph.triples, one.graph.aliases, one.text, one.answer) for one in examples]


@dataclass
class Experiment:
    runner: Runner
    name: str
    version: str
    train: list[GraphExample]
    test: list[GraphExample] | None
    others: Mapping[str, Bias]
    seed: int
    home: Path

    def run(self) -> ExperimentResult:
        train, test = self._split()
        if taken := self.others.keys() & {LEARNED, *CONTROLS}:
            raise InputError(f"a condition is already called {min(taken)}")
        model = self.runner.model
        fitted = self.home / _digest(RECIPE, self.version, str(model.dtype), self.seed, _content(train))
        others = {
            name: (bias.settings, bias.weights and weights.to_bytes(bias.weights)) for name, bias in self.others.items()
        }
        folder = fitted / _digest(_content(test), others)
        settings = {
            "model": self.name,
            "revision": self.version,
            "seed": self.seed,
            "examples": {"train": len(train), "test": len(test)},
            "biases": {name: bias.settings.model_dump() for name, bias in self.others.items()},
            "machine": [str(model.device), str(model.dtype), torch.__version__, transformers.__version__],
        }
        if not (folder / "settings.json").exists():
            write_output(folder / "settings.json", json.dumps(settings, indent=1, ensure_ascii=False), (".json",))
        learned = self._fitted(fitted / "learned.safetensors", train, False)
        blind = self._fitted(fitted / "blind.safetensors", train, True)
        blind_pruned = self._fitted(fitted / "pruned.safetensors", [pruned(one, self.runner) for one in train], True)
        self.runner.forget()
        commonest = Counter(example.answer for example in train).most_common(1)[0][0]
        scorer = learned.weights and learned.weights.scorer

        def asked(
            bias: Bias | None, change: Callable[[GraphExample], GraphExample] = lambda one: one
        ) -> Callable[[list[GraphExample]], list[str]]:
            def answers(examples: list[GraphExample]) -> list[str]:
                prompts = [self.runner.prompt(change(example)) for example in examples]
                return [text for text, _, _ in self.runner.answers(prompts, bias, reuse=True)]

            return answers

        conditions: dict[str, Callable[[list[GraphExample]], list[str]]] = {
            LEARNED: asked(learned),
            **{name: asked(bias) for name, bias in self.others.items()},
            PLAIN: asked(None),
            MAJORITY: lambda examples: [commonest] * len(examples),
            WALK: lambda examples: [_walked(example, scorer or None) for example in examples],
            SHUFFLED: asked(learned, lambda one: shuffled(one, random.Random(f"{self.seed} {one.question}"))),
            AS_TEXT: asked(None, as_text),
            BLIND: asked(blind),
            PRUNED: asked(blind_pruned, lambda one: pruned(one, self.runner)),
        }
        answers = self._answers(test, conditions, folder / "answers.json")
        right = {name: list(map(GraphExample.is_right, test, said)) for name, said in answers.items()}
        return ExperimentResult(
            [one.question for one in test], [one.hops for one in test], answers, right, learned, folder
        )

    def _split(self) -> tuple[list[GraphExample], list[GraphExample]]:
        """All is checked before the first fit, so that a bad example does not show up minutes later."""

        def key(example: GraphExample) -> object:
            return example.question, frozenset(example.graph.triples)

        train, test = self.train, self.test
        if test is None:
            keys = list(dict.fromkeys(map(key, train)))
            held = set(random.Random(self.seed).sample(keys, round(len(keys) * _HELD_OUT)))
            train, test = ([one for one in self.train if (key(one) in held) == side] for side in (False, True))
        if not (train and test):
            raise InputError("there are too few examples to hold any out")
        seen = set(map(key, train))
        if leaked := [one for one in test if key(one) in seen]:
            raise InputError(f"{len(leaked)} test questions are also trained on, such as “{leaked[0].question:.80}”")
        for example in (*train, *test):
            prompt = self.runner.prompt(example)
            prompt.check_links()
            self.runner.prompt(as_text(example))
            for bias in self.others.values() if key(example) not in seen else ():
                self.runner.field([prompt], bias)
        return train, test

    def _fitted(self, file: Path, examples: list[GraphExample], blind: bool) -> Bias:
        if file.exists():
            return Bias("learned", weights=weights.from_bytes(file.read_bytes(), str(file)), model=self.version)
        bias = fit_bias(self.runner, examples, self.version, blind=blind, epochs=None, seed=self.seed)
        write_output(file, weights.to_bytes(bias.weights) if bias.weights else b"", (".safetensors",))
        return bias

    def _answers(
        self, test: list[GraphExample], conditions: Mapping[str, Callable[[list[GraphExample]], list[str]]], file: Path
    ) -> dict[str, list[str]]:
        """Batch by batch under all conditions, since most of them share the work on the unbiased part of a prompt."""
        done: dict[str, dict[str, str]] = json.loads(file.read_bytes()) if file.exists() else {}
        batches = self.runner.batches(list(map(self.runner.prompt, test)))
        for batch in progress([batch for batch in batches if any(str(at) not in done for at in batch)], "Comparing"):
            said = {name: answer([test[at] for at in batch]) for name, answer in conditions.items()}
            done |= {str(at): {name: said[name][place] for name in said} for place, at in enumerate(batch)}
            write_output(file, json.dumps(done, ensure_ascii=False, indent=1), (".json",), "{")
            self.runner.forget()
        return {name: [done[str(at)][name] for at in range(len(test))] for name in conditions}
