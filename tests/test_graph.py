import networkx as nx
import pandas as pd
import pytest

from helpers import files
from workbench import RelationGraph
from workbench.errors import InputError

TRIPLES = [("Ann", "employer", "Acme, Inc."), ("Acme, Inc.", "country", "中国")]


def test_every_kind_of_source_gives_the_same_triples(tmp_path):
    files(
        tmp_path,
        a_csv="\ufeffGraph\r\n\r\nHead;Relation;Tail\r\nAnn;employer;Acme, Inc.\r\n;;\r\nAcme, Inc.;country;中国\r\n",
        b_jsonl="".join(f'{{"主体": "{s}", "关系": "{r}", "客体": "{o}"}}\n' for s, r, o in TRIPLES),
    )
    network = nx.DiGraph([(s, o, {"relation": r}) for s, r, o in TRIPLES])
    frame = pd.DataFrame(TRIPLES, columns=["subject", "predicate", "object"])
    for source in (
        [*TRIPLES, ("Ann", "employer", "Acme,\xa0Inc.")],
        iter(TRIPLES),
        tmp_path / "a.csv",
        tmp_path / "b.jsonl",
        network,
        frame,
    ):
        assert RelationGraph(source).triples == TRIPLES


def test_mentions_are_whole_longest_names_in_either_language():
    triples = [("York", "near", "New York City"), ("José Martí", "visited", "中国")]
    graph = RelationGraph(triples, {"中国": "China"})
    text = "JOSE MARTI left New York City for 中國, not Yorkshire. China!"
    found = [(entity, text[start:end]) for entity, start, end in graph.mentions(text)]
    assert found == [("José Martí", "JOSE MARTI"), ("New York City",) * 2, ("中国", "中國"), ("中国", "China")]


@pytest.mark.parametrize(
    ("triples", "aliases", "cause"),
    [
        ([("a", "b")], None, "triple 1: expected"),
        ([{"x": 1}], None, "expected the columns subject"),
        ([("a", "kids", ["b", "c"])], None, "a part is a list"),
        (7, None, "not int"),
        (TRIPLES, {"Bo": ["B"]}, "not in the graph"),
    ],
)
def test_bad_triples_name_the_cause(triples, aliases, cause):
    with pytest.raises(InputError, match=cause):
        RelationGraph(triples, aliases)


def test_signs_tell_names_apart():
    names = ["5", "-5", "B", "B+", "B-", "$12", "Ann"]
    graph, text = RelationGraph([("x", "is", name) for name in names]), ", ".join(names) + "-5"
    assert [(entity, text[start:end]) for entity, start, end in graph.mentions(text)] == [
        (name, name) for name in [*names, "5"]
    ]
