"""Subjects with a fault at a known rate, for the tests of the probes."""

import re

from helpers import DATA
from workbench.attention.examples import read_examples

RATES = [0, 0.1, 0.3]
SEEDS = range(10)
CHAINS = read_examples(DATA / "chains.jsonl")


def assert_estimates_rate(probes, truth, quiet):
    """A 95% interval may miss now and then."""
    assert sum(probe.low <= truth <= probe.high for probe in probes) >= 0.8 * len(probes)
    assert abs(sum(probe.score for probe in probes) / len(probes) - truth) < 0.04
    assert all(bool(probe.worst) != quiet for probe in probes)
    assert not quiet or not any(probe.alert for probe in probes)


GLOSSARY = [
    {"term": f"Plan {n}", "answer": f"{price + n} euros", "date": day}
    for n in range(100)
    for price, day in ((1000, "2024-01-01"), (2000, "2026-01-01"), (3000, "2999-01-01"))
]


def ageing(chance, rate):
    return lambda question: (
        f"It is {(1000 if chance.random() < rate else 2000) + int(re.findall('[0-9]+', question)[-1])} euros."
    )


def wandering(chance, rate):
    """It knows every hop alone. In a chain, it stops after the first hop at this rate."""

    def model(prompt):
        question = prompt.rpartition("Question: ")[2]
        facts = re.findall(r"^The (.+?) of (.+) is (.+)\.$", prompt, re.MULTILINE)
        if "Name each step" not in prompt:
            return next(value for relation, name, value in facts if question == f"What is the {relation} of {name}?")
        example = next(one for one in CHAINS if one.question == question and one.text in prompt)
        start = example.question_entities[0].entity
        near = [
            edge
            for edge in example.graph.edges_from(start)
            if edge.relation in question and edge.object != example.answer
        ]
        return f"Answer: {near[0].object if chance.random() < rate else example.answer}"

    return model
