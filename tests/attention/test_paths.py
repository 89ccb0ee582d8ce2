import pytest

from workbench.attention.examples import GraphExample
from workbench.attention.paths import PathScorer, parse_question


@pytest.mark.parametrize(
    ("question", "end"),
    [
        ("Who is the spouse of the child of Ann?", "Cy"),
        ("Who is Ann's spouse's child?", "Eve"),
        ("Who is the child of the child of Ann?", "Flo"),
        ("Who is the wife of Ann's kid?", "Cy"),
        ("Ann的配偶的孩子是谁？", "Eve"),
        ("Whose child is Flo?", "Bo"),
    ],
)
def test_order_repeats_and_unseen_relations_are_told_from_names_alone(question, end):
    triples = [
        ("Ann", "child", "Bo"),
        ("Bo", "spouse", "Cy"),
        ("Ann", "spouse", "Di"),
        ("Di", "child", "Eve"),
        ("Bo", "child", "Flo"),
    ]
    paths, odds = PathScorer()(parse_question(GraphExample.of(question, triples)))
    assert paths[odds.argmax()][-1].end == end


@pytest.mark.parametrize(
    ("question", "end"),
    [("Who reports to Ann?", "Bo"), ("Who does Ann report to?", "Will"), ("Who will be the mentor of Ann?", "Di")],
)
def test_direction_and_the_entity_are_read_from_the_question(question, end):
    triples = [
        ("Bo", "reports_to", "Ann"),
        ("Ann", "reports_to", "Will"),
        ("Ann", "mentor", "Di"),
        ("Will", "mentor", "Zed"),
    ]
    paths, odds = PathScorer()(parse_question(GraphExample.of(question, triples)))
    assert paths[odds.argmax()][-1].end == end
