"""An experiment: the learned bias against every control, on held-out questions. It is seeded, saved and resumable."""

import hashlib
import json
import random
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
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

# This is part of a saved run's name. Raise it whenever fitting or a condition would give other answers.
METHOD_VERSION = 1
NO_BIAS = "no bias"
MAJORITY = "majority answer"
WALK = "graph walk, no language model"
SHUFFLED = "shuffled graph"
AS_TEXT = "graph as text"
BLIND = "blind bias"
PRUNED = "blind bias, pruned"
CONTROLS = (NO_BIAS, MAJORITY, WALK, SHUFFLED, AS_TEXT, BLIND, PRUNED)
_TEST_SHARE = 0.3

# A condition gives its answers to a batch of examples.
_Condition = Callable[[list[GraphExample]], list[str]]


def shuffled(example: GraphExample, rng: random.Random) -> GraphExample:
    """Return the example with the objects of its edges shuffled. The text is unchanged."""
    triples = example.graph.triples
    objects = rng.sample([triple.object for triple in triples], len(triples))
    return example.with_graph([triple._replace(object=name) for triple, name in zip(triples, objects, strict=True)])


def as_text(example: GraphExample) -> GraphExample:
    """Return the example with the reachable edges listed after its text, nearest first."""
    edges = sorted(example.reachable, key=lambda triple: example.distances[triple.subject])
    listing = "\n".join(f"{edge.subject} -[{edge.relation}]-> {edge.object}" for edge in edges)
    return replace(example, text=f"{example.text}\n\nGraph:\n{listing}")


def pruned(example: GraphExample, runner: Runner) -> GraphExample:
    """Return the example without the facts and sentences that cannot be reached from the question's entities."""
    reachable = example.reachable
    if not reachable:
        return example
    if example.text == render_triples(example.graph.triples):
        return replace(example.with_graph(reachable), text=render_triples(reachable))
    prompt = runner.prompt(example)
    kept = {location.sentence for triple in reachable for location in prompt.fact_locations[triple]}
    text = " ".join(prompt.text_at(sentence).strip() for sentence in prompt.sentences if sentence in kept)
    return replace(example.with_graph(reachable), text=text or example.text)


def _end_of_best_path(example: GraphExample, scorer: PathScorer | None) -> str:
    paths, log_probabilities = (scorer or PathScorer())(parse_question(example))
    if not paths:
        return ""
    end: str = paths[int(log_probabilities.argmax())][-1].end
    return end


def _digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, default=repr).encode()).hexdigest()[:12]


def _content(examples: Sequence[GraphExample]) -> list[Any]:
    """Return the parts of the examples that go into the name of a saved run."""
    return [
        (example.question, example.graph.triples, example.graph.aliases, example.text, example.answer)
        for example in examples
    ]


def _split_key(example: GraphExample) -> object:
    """Return what makes two examples the same question, so that they must not be on both sides of the split."""
    return example.question, frozenset(example.graph.triples)


@dataclass
class Experiment:
    """The inputs of `AttentionLab.compare`. Fitted weights and answers are saved in folders below `root`."""

    runner: Runner
    model_name: str
    model_version: str
    train: list[GraphExample]
    test: list[GraphExample] | None
    extra_biases: Mapping[str, Bias]
    seed: int
    root: Path

    def run(self) -> ExperimentResult:
        """Fit the biases and answer the test questions, skipping all that an earlier run has saved."""
        train, test = self._split()
        self._check(train, test)
        # The fits depend only on the training set, so other test sets share them.
        dtype = str(self.runner.model.dtype)
        fit_folder = self.root / _digest(METHOD_VERSION, self.model_version, dtype, self.seed, _content(train))
        test_folder = fit_folder / _digest(_content(test), self._extra_bias_content())
        self._write_settings(test_folder / "settings.json", len(train), len(test))

        conditions, learned = self._fit_conditions(train, fit_folder)
        answers = self._answer_all(test, conditions, test_folder / "answers.json")
        right = {name: list(map(GraphExample.is_right, test, texts)) for name, texts in answers.items()}
        questions = [example.question for example in test]
        hops = [example.hops for example in test]
        return ExperimentResult(questions, hops, answers, right, learned, test_folder)

    def _split(self) -> tuple[list[GraphExample], list[GraphExample]]:
        if self.test is not None:
            return self.train, self.test
        keys = list(dict.fromkeys(map(_split_key, self.train)))
        held_out = set(random.Random(self.seed).sample(keys, round(len(keys) * _TEST_SHARE)))
        train = [example for example in self.train if _split_key(example) not in held_out]
        test = [example for example in self.train if _split_key(example) in held_out]
        return train, test

    def _check(self, train: list[GraphExample], test: list[GraphExample]) -> None:
        """Check every input before the first fit, so that a bad example does not fail minutes later."""
        if not (train and test):
            raise InputError("there are too few examples to hold any out for testing: give more")
        trained_on = set(map(_split_key, train))
        if leaked := [example for example in test if _split_key(example) in trained_on]:
            raise InputError(f"{len(leaked)} test questions are also trained on, such as “{leaked[0].question:.80}”")
        for example in (*train, *test):
            prompt = self.runner.prompt(example)
            prompt.check_links()
            self.runner.prompt(as_text(example))  # This is the longest prompt, and it has to fit too.
            if _split_key(example) not in trained_on:
                for bias in self.extra_biases.values():
                    self.runner.bias_tensors([prompt], bias)
        if taken := self.extra_biases.keys() & {LEARNED, *CONTROLS}:
            raise InputError(f"a condition is already called {min(taken)}: choose another name")

    def _extra_bias_content(self) -> dict[str, Any]:
        return {
            name: (bias.settings, weights.to_bytes(bias.weights) if bias.weights else None)
            for name, bias in self.extra_biases.items()
        }

    def _write_settings(self, file: Path, train_count: int, test_count: int) -> None:
        if file.exists():
            return
        model = self.runner.model
        settings = {
            "model": self.model_name,
            "revision": self.model_version,
            "seed": self.seed,
            "examples": {"train": train_count, "test": test_count},
            "biases": {name: bias.settings.model_dump() for name, bias in self.extra_biases.items()},
            "machine": [str(model.device), str(model.dtype), torch.__version__, transformers.__version__],
        }
        write_output(file, json.dumps(settings, indent=1, ensure_ascii=False), (".json",))

    def _fit_conditions(self, train: list[GraphExample], folder: Path) -> tuple[dict[str, _Condition], Bias]:
        """Fit the three biases. Return every condition by name, and the learned bias."""
        prune = partial(pruned, runner=self.runner)
        learned = self._load_or_fit(folder / "learned.safetensors", train, blind=False)
        blind = self._load_or_fit(folder / "blind.safetensors", train, blind=True)
        blind_pruned = self._load_or_fit(folder / "pruned.safetensors", list(map(prune, train)), blind=True)
        self.runner.clear_prefix_cache()
        majority_answer, _ = Counter(example.answer for example in train).most_common(1)[0]
        scorer = learned.weights.scorer if learned.weights else None

        def shuffle(example: GraphExample) -> GraphExample:
            return shuffled(example, random.Random(f"{self.seed} {example.question}"))

        conditions: dict[str, _Condition] = {
            LEARNED: partial(self._model_answers, bias=learned),
            **{name: partial(self._model_answers, bias=bias) for name, bias in self.extra_biases.items()},
            NO_BIAS: partial(self._model_answers, bias=None),
            MAJORITY: lambda examples: [majority_answer] * len(examples),
            WALK: lambda examples: [_end_of_best_path(example, scorer) for example in examples],
            SHUFFLED: partial(self._model_answers, bias=learned, transform=shuffle),
            AS_TEXT: partial(self._model_answers, bias=None, transform=as_text),
            BLIND: partial(self._model_answers, bias=blind),
            PRUNED: partial(self._model_answers, bias=blind_pruned, transform=prune),
        }
        return conditions, learned

    def _load_or_fit(self, file: Path, examples: list[GraphExample], *, blind: bool) -> Bias:
        if file.exists():
            return Bias("learned", weights=weights.from_bytes(file.read_bytes(), str(file)), model=self.model_version)
        bias = fit_bias(self.runner, examples, self.model_version, blind=blind, epochs=None, seed=self.seed)
        write_output(file, weights.to_bytes(bias.weights) if bias.weights else b"", (".safetensors",))
        return bias

    def _model_answers(
        self,
        examples: list[GraphExample],
        bias: Bias | None,
        transform: Callable[[GraphExample], GraphExample] | None = None,
    ) -> list[str]:
        if transform is not None:
            examples = [transform(example) for example in examples]
        prompts = [self.runner.prompt(example) for example in examples]
        return [answer.text for answer in self.runner.answers(prompts, bias, use_prefix_cache=True)]

    def _answer_all(
        self, test: list[GraphExample], conditions: Mapping[str, _Condition], file: Path
    ) -> dict[str, list[str]]:
        """Return each condition's answers, and save them after each batch.

        A batch runs under all conditions in turn, because most of them share its cached prefixes.
        """
        # The file holds the answers by the question's index and then by condition.
        saved: dict[str, dict[str, str]] = json.loads(file.read_bytes()) if file.exists() else {}
        batches = self.runner.batches([self.runner.prompt(example) for example in test])
        unfinished = [batch for batch in batches if any(str(index) not in saved for index in batch)]
        for batch in progress(unfinished, "Comparing"):
            examples = [test[index] for index in batch]
            answers = {name: condition(examples) for name, condition in conditions.items()}
            for position, index in enumerate(batch):
                saved[str(index)] = {name: texts[position] for name, texts in answers.items()}
            write_output(file, json.dumps(saved, ensure_ascii=False, indent=1), (".json",), signature="{")
            self.runner.clear_prefix_cache()
        return {name: [saved[str(index)][name] for index in range(len(test))] for name in conditions}
