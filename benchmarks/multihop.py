"""Harder variants of the multi-hop data: MQuAKE's own wordings among side branches, and graphs with faults."""

import random
from pathlib import Path

from common import rows_of
from workbench.attention.examples import GraphExample, read_examples
from workbench.graph import name_key


def mquake(data: Path) -> tuple[list[GraphExample], list[GraphExample]]:
    """Training and test questions. Entities past the first are drawn anew for each, so no chain is shared or known.

    At each step two other relations branch off, and go on along the question's remaining relations.
    """
    rows, draw = rows_of(data / "multihop" / "mquake_hard.jsonl"), random.Random(0)
    triples = [triple for row in rows for triple in row["edited"]["triples"]]
    relations, entities = sorted({one[1] for one in triples}), sorted({one[2] for one in triples})
    firsts = sorted({row["edited"]["triples"][0][0] for row in rows})
    trained_on, parts = set(draw.sample(firsts, len(firsts) // 2)), ([], [])
    for row in rows:
        path, start = [one[1] for one in row["edited"]["triples"]], row["edited"]["triples"][0][0]
        question = draw.choice([row["question"], *row["paraphrases"]])
        unnamed = [one for one in entities if " ".join(name_key(one)) not in " ".join(name_key(question))]
        fresh, facts, at = iter(draw.sample(unnamed, 40)), [], start
        for step, relation in enumerate(path):
            for other in draw.sample([one for one in relations if one != relation], 2):
                side = at
                for onward in (other, *path[step + 1 :]):
                    facts.append([side, onward, side := next(fresh)])
            facts.append([at, relation, at := next(fresh)])
        draw.shuffle(facts)
        parts[start not in trained_on].append({"question": question, "triples": facts, "answer": at, "hops": len(path)})
    # The lab refuses a question that does not name its entity as the graph does.
    return tuple([one for one in read_examples(part) if one.question_entities] for part in parts)


def with_faults(examples: list[GraphExample], wrong: bool, share: float = 0.2) -> list[GraphExample]:
    """That share of each graph's edges is missing, or leads to a wrong entity. The text stays whole."""
    draw, faulty = random.Random(0), []
    for example in examples:
        triples, entities = list(example.graph.triples), list(example.graph.network)
        for at in sorted(draw.sample(range(len(triples)), round(share * len(triples))), reverse=True):
            subject, relation, true = triples[at]
            others = [entity for entity in entities if entity not in (subject, true)]
            triples[at : at + 1] = [(subject, relation, draw.choice(others))] * wrong
        faulty.append(example.with_graph(triples))
    return faulty
