"""With real models, the agent verifies the value that a person sees in a file, and no other."""

import docx
import pptx
import pytest
from openpyxl import Workbook

from workbench import Agent

SHARED_CELL = """<h1>Museum tickets</h1><table><tr><th>Ticket<th>Child<th>Student<th>Adult
<tr><td>Day pass<td colspan=2>6 euros<td>15 euros<tr><td>Week pass<td>20 euros<td><td>40 euros</table>"""
ROW_SPAN = """<h1>Delivery</h1><table><tr><th>Country<th>Price<th>Return fee
<tr><td>France<td rowspan=2>12 euros<td>2 euros<tr><td>Spain<td>3 euros</table>"""
TWO_HEADERS = """<h1>Ferry prices</h1><table><tr><th rowspan=2>Passenger<th colspan=2>Summer<th colspan=2>Winter
<tr><th>Single<th>Return<th>Single<th>Return<tr><td>Adult<td>3 euros<td>5 euros<td>12 euros<td>20 euros</table>"""
STYLED = """<style>.old { text-decoration: line-through } .draft { display: none }</style><h1>Gym</h1>
<p>The gym fee is <span class=old>30 euros</span> 45 euros.<p class=draft>A towel costs 2 euros.
<p>The locker deposit is $250<sup>1</sup>."""
EMPTY_CORNER = "# Pool prices\n\n| | Weekday | Weekend |\n|-|-|-|\n| Child | 4 euros | 6 euros |\n"
ESCAPED_BAR = (
    "# Pool prices\n\n| Ticket | Includes | Fee | Price |\n|-|-|-|-|\n| Child | swim \\| slide | 4 euros | 6 euros |"
)
VERSIONS = "# Support\n\n| Version | End of support |\n|-|-|\n| v0.10.x | October 2016 |\n| 10.x | April 2021 |\n"


@pytest.mark.parametrize(
    ("name", "text", "question", "answer"),
    [
        ("a.html", SHARED_CELL, "How much is a day pass for a student?", "6 euros"),
        ("a.html", SHARED_CELL, "How much is a week pass for a student?", None),
        ("a.html", ROW_SPAN, "What is the delivery price for Spain?", "12 euros"),
        ("a.md", TWO_HEADERS, "What is the price of a winter single for an adult?", "12 euros"),
        ("a.html", STYLED, "How much is the gym fee?", "45 euros"),
        ("a.html", STYLED, "How much does a towel cost?", None),
        ("a.html", STYLED, "How much is the locker deposit?", "$250"),
        ("a.md", EMPTY_CORNER, "What is the weekend price for a child?", "6 euros"),
        ("a.md", ESCAPED_BAR, "What is the price of a child ticket?", "6 euros"),
        ("a.md", VERSIONS, "When is the end of support for 10.x?", "April 2021"),
        ("a.tsv", "Ann\temployer\tAcme\nAcme\tcountry\tPeru\n", "What is the country of Ann's employer?", "Peru"),
        (
            "a.rst",
            "Gym\n===\n\n.. The fee is 30 euros.\n\nThe gym fee is 45 euros.",
            "How much is the gym fee?",
            "45 euros",
        ),
        ("a.json", '{"gym": {"fee": "45 euros", "city": "Rome"}}', "How much is the gym fee?", "45 euros"),
        ("Gym-2.0", "The gym fee is 45 euros.", "How much is the gym fee?", "45 euros"),
        ("a.csv", "paper,readers\nHerald,12000\nPost,800\n", "How many readers does the Herald have?", "12000"),
    ],
)
def test_the_verified_value_is_the_one_on_the_page(here, name, text, question, answer):
    (here / "docs").mkdir()
    (here / "docs" / name).write_text(text, encoding="utf-8")
    verdict = Agent(sources="docs").ask(question)
    assert verdict.answer == answer, verdict.reason


def test_office_files_are_answered_as_shown(here):
    (here / "docs").mkdir()
    book = Workbook()
    for sheet, header, value, code in (
        (book.active, "discount", 0.15, "0%"),
        (book.create_sheet("Addresses"), "postcode", 1234, "00000"),
    ):
        sheet.append(["shop", header])
        sheet.append(["Northgate", value])
        sheet["B2"].number_format = code
    book.save("docs/shops.xlsx")
    letter = docx.Document()
    paragraph = letter.add_paragraph("The gym fee is ")
    paragraph.add_run("30 euros ").font.strike = True
    paragraph.add_run("45 euros.")
    letter.save("docs/gym.docx")
    slides = pptx.Presentation()
    slide = slides.slides.add_slide(slides.slide_layouts[1])
    slide.shapes.title.text = "Parking"
    slide.placeholders[1].text = "A parking permit costs 80 euros."
    slides.save("docs/parking.pptx")
    agent = Agent(sources="docs")
    answers = {
        "What is the discount of the Northgate shop?": "15%",
        "What is the postcode of the Northgate shop?": "01234",
        "How much is the gym fee?": "45 euros",
        "How much does a parking permit cost?": "80 euros",
    }
    assert {question: agent.ask(question).answer for question in answers} == answers
