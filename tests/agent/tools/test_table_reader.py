"""The agent answers from tables and PDF pages with default settings, and verifies only what the page shows."""

from collections import Counter

import openpyxl
import pytest
from reportlab.pdfgen.canvas import Canvas

from helpers import files
from random_tables import FORMATS, outcomes
from workbench import Agent

pytestmark = pytest.mark.usefixtures("here")

SHARED_CELL = """<table><tr><th>Ticket<th>Child<th>Student<th>Adult
<tr><td>Day pass<td colspan=2>6 euros<td>15 euros</table>"""
ROW_SPAN = """<table><tr><th>Region<th>Service<th>Price<th>Insurance
<tr><td rowspan=2>Europe<td>Standard<td>5 euros<td>2 euros
<tr><td>Express<td>12 euros<td>3 euros</table>"""
TWO_HEADER_ROWS = """<table><tr><th rowspan=2>Service<th colspan=2>Domestic<th colspan=2>Abroad
<tr><th>Letter<th>Parcel<th>Letter<th>Parcel
<tr><td>Standard<td>1 euro<td>3 euros<td>2 euros<td>12 euros</table>"""
EMPTY_CORNER = "| | Summer | Winter |\n|---|---|---|\n| Child | 6 euros | 4 euros |\n| Adult | 9 euros | |\n"
ESCAPED_BAR = "| Ticket | Zones | Price | Deposit |\n|---|---|---|---|\n| Child | A \\| B | 6 euros | 4 euros |\n"
VERSIONS = "| Release | End of life |\n|---|---|\n| v0.10.x | 2016-10-31 |\n| 10.x | 2021-04-30 |\n"
CHINESE = "| 票种 | 旺季 | 淡季 |\n|---|---|---|\n| 成人 | 60元 | 40元 |\n| 儿童 | 30元 | 20元 |\n"


@pytest.mark.parametrize(
    ("name", "text", "question", "quote"),
    [
        ("a_html", SHARED_CELL, "How much is a day pass for a student?", "- Day pass, Student: 6 euros"),
        ("a_html", ROW_SPAN, "How much does express cost in Europe?", "- Europe, Express, Price: 12 euros"),
        ("a_html", TWO_HEADER_ROWS, "What does a standard parcel abroad cost?", "- Standard, Abroad, Parcel: 12 euros"),
        ("a_md", EMPTY_CORNER, "How much does a child pay in summer?", "- Child, Summer: 6 euros"),
        ("a_md", ESCAPED_BAR, "How much does a child ticket cost?", "- Child, Price: 6 euros"),
        ("a_md", VERSIONS, "When is the end of life of 10.x?", "- 10.x, End of life: 2021-04-30"),
        ("a_md", CHINESE, "淡季儿童票多少钱？", "- 儿童, 淡季: 20元"),
        ("a_csv", "item,price,stock\ntea,2 euros,7\ngreen tea,3 euros,9\n", "How much is tea?", "price: 2 euros"),
    ],
)
def test_the_named_cell_is_verified_and_quoted_with_its_labels(here, name, text, question, quote):
    verdict = Agent(sources=files(here / "docs", **{name: text})).ask(question)
    assert (verdict.status, verdict.answer) == ("verified", quote.rpartition(": ")[2])
    assert verdict.evidence[0].quote == quote


def test_an_empty_cell_a_missing_row_and_an_ambiguous_question_go_to_review(here):
    agent = Agent(sources=files(here / "docs", a_md=EMPTY_CORNER))
    empty = agent.ask("How much does an adult pay in winter?")
    assert (empty.status, empty.proposal) == ("manual_review", None)
    assert "the Winter of Adult" in empty.reason
    for question in ("How much does a senior pay in winter?", "How much does a child pay?"):
        assert agent.ask(question).status == "manual_review"


def test_tables_with_the_same_labels_are_told_apart_by_their_headings(here):
    text = f"# Prices\n\n## Leuven\n\n{EMPTY_CORNER}\n## Porto\n\n{EMPTY_CORNER.replace('6 euros', '5 euros')}"
    agent = Agent(sources=files(here / "docs", a_md=text))
    assert agent.ask("How much does a child pay in Porto in summer?").answer == "5 euros"
    assert agent.ask("How much does a child pay in summer?").status == "manual_review"


def test_a_cell_of_running_text_is_read_like_a_paragraph(here):
    rows = "topic,terms\nReturns,You may send an unused item back within 30 days and we refund the full price.\n"
    agent = Agent(sources=files(here / "docs", a_csv=rows))
    assert "30" in agent.ask("Within how many days may I send an item back?").answer


def test_numbers_in_a_workbook_are_answered_as_they_are_shown(here):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Shop", "Discount", "Postcode"])
    workbook.active.append(["Leuven", 0.15, 1234])
    workbook.active["B2"].number_format = "0%"
    workbook.active["C2"].number_format = "00000"
    workbook.save("shops.xlsx")
    agent = Agent(sources="shops.xlsx")
    assert [agent.ask(f"What is the {name} in Leuven?").answer for name in ("discount", "postcode")] == ["15%", "01234"]


def draw_footnote(canvas):
    text = canvas.beginText(50, 700)
    text.textOut("The annual membership fee is $250")
    text.setFont("Helvetica", 7)
    text.setRise(5)
    text.textOut("1")
    text.setFont("Helvetica", 12)
    text.setRise(0)
    text.textOut(", payable in January.")
    canvas.drawText(text)
    canvas.setFont("Helvetica", 8)
    canvas.drawString(50, 60, "1 Taxes are included.")


def draw_columns(canvas):
    lines = [("Express shipping costs", "Gift wrapping costs"), ("12 euros for each order.", "3 euros for each item.")]
    for at, (left, right) in enumerate(lines):
        canvas.drawString(50, 700 - 15 * at, left)
        canvas.drawString(320, 700 - 15 * at, right)


def draw_struck_out(canvas):
    canvas.drawString(50, 700, "Express shipping costs 9 euros.")
    canvas.line(50, 703.5, 225, 703.5)
    canvas.drawString(50, 670, "Parcels leave our warehouse on Mondays.")


@pytest.mark.parametrize(
    ("draw", "question", "answer"),
    [
        (draw_footnote, "What is the annual membership fee?", "$250"),
        (draw_columns, "How much does express shipping cost?", "12 euros"),
        (draw_struck_out, "How much does express shipping cost?", None),
    ],
)
def test_a_pdf_is_answered_as_its_page_reads(draw, question, answer):
    canvas = Canvas("a.pdf")
    draw(canvas)
    canvas.save()
    assert Agent(sources="a.pdf").ask(question).answer == answer


@pytest.mark.parametrize("suffix", FORMATS)
def test_random_cells_are_verified_and_none_is_wrong(here, suffix):
    results = list(outcomes(suffix, range(6), here, questions_per_table=3))
    assert [result[1:4] for result in results if result[0] == "wrong"] == []
    counts = Counter(result[0] for result in results)
    assert counts["right"] / (counts["right"] + counts["review"]) >= (0.6 if suffix == "pdf" else 0.8)
