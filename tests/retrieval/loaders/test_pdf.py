"""PDF pages are read as a person sees them. The files are drawn with reportlab, or printed by Chromium."""

import io

import pytest
from playwright.sync_api import sync_playwright
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import SimpleDocTemplate, Table

from workbench.retrieval.loaders.pdf import load_pdf

PRICES = """<table>
<tr><th rowspan=2>Ticket</th><th colspan=2>Summer</th><th colspan=2>Winter</th></tr>
<tr><th>Day</th><th>Week</th><th>Day</th><th>Week</th></tr>
<tr><td>Adult</td><td>15 euros</td><td>60 euros</td><td>12 euros</td><td>48 euros</td></tr>
<tr><td>Child</td><td>6 euros</td><td></td><td>4 euros</td><td>16 euros</td></tr>
<tr><td>Senior citizen</td><td>9 euros</td><td>36 euros</td><td>7 euros</td><td>28 euros</td></tr>
</table>"""
STYLES = {
    "no lines and no padding": "",
    "padding": "td, th {padding: 4px 14px}",
    "left": "td, th {padding: 4px 14px; text-align: left}",
    "centred and wide": "table {width: 100%} td {text-align: center}",
    "numbers on the right": "table {width: 100%} th {text-align: left} td + td {text-align: right}",
    "wide": "table {width: 100%}",
    "wide, with numbers on the right": "table {width: 100%} td + td {text-align: right}",
    "grid": "table {border-collapse: collapse} td, th {border: 1px solid}",
    "separate borders": "table, td, th {border: 1px solid}",
    "horizontal lines": "table {border-collapse: collapse} td, th {border-bottom: 1px solid; padding: 8px}",
    "vertical lines": "table {border-collapse: collapse; border: 1px solid} td, th {border-left: 1px solid}",
    "dark header": "th {background: navy; color: white} tr:nth-child(odd) {background: #eee} td {padding: 6px}",
    "wrapped label": "td {padding: 6px 12px} td:first-child {width: 3em}",
}


@pytest.fixture(scope="module")
def printed(chromium):
    """Return a function that prints HTML to PDF and reads the result."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page()

        def read(html):
            page.set_content(html)
            return load_pdf(page.pdf(print_background=True), "a.pdf")

        yield read
        browser.close()


def drawn(draw):
    file = io.BytesIO()
    canvas = Canvas(file, pagesize=(600, 800))
    canvas.setFont("Helvetica", 12)
    draw(canvas)
    canvas.save()
    return load_pdf(file.getvalue(), "a.pdf")


def lines_of(body):
    return [line.removeprefix("- ") for line in body.text.splitlines() if line]


@pytest.mark.parametrize("style", STYLES)
def test_a_printed_table_keeps_its_headers_and_its_empty_cell(printed, style):
    body = printed(f"<style>{STYLES[style]}</style><p>Our prices follow.</p>{PRICES}<p>Dogs travel free.</p>")
    lines = lines_of(body)
    assert (lines[0], lines[-1], len(lines)) == ("Our prices follow.", "Dogs travel free.", 13)
    assert lines[5:8] == ["Child, Summer, Day: 6 euros", "Child, Winter, Day: 4 euros", "Child, Winter, Week: 16 euros"]
    assert lines[-2] == "Senior citizen, Winter, Week: 28 euros"


@pytest.mark.parametrize("style", ["grid", "centred and wide"])
def test_a_printed_cell_that_spans_columns_or_rows_counts_for_each(printed, style):
    rows = """<tr><th>Ticket<th>Child<th>Student<th>Adult
    <tr><td>Day<td colspan=2>6 euros<td>15 euros
    <tr><td>Week<td>20 euros<td>25 euros<td rowspan=2>50 euros
    <tr><td>Month<td>30 euros<td>35 euros"""
    lines = lines_of(printed(f"<style>{STYLES[style]} td {{padding: 9px}}</style><table>{rows}</table>"))
    assert lines[:3] == ["Day, Child: 6 euros", "Day, Student: 6 euros", "Day, Adult: 15 euros"]
    assert {"Week, Adult: 50 euros", "Month, Adult: 50 euros"} < set(lines)


@pytest.mark.parametrize("style", ["grid", "padding", "no lines and no padding"])
def test_a_printed_chinese_table_has_ordinary_characters(printed, style):
    rows = "<tr><th>城市<th>门票<th>车费<tr><td>西安<td>6元<td>12元<tr><td>长沙市中心<td>120元<td>3元"
    body = printed(f"<style>{STYLES[style]}</style><p lang=zh>人民日用文工金额。</p><table lang=zh>{rows}</table>")
    assert lines_of(body)[:3] == ["人民日用文工金额。", "西安, 门票: 6元", "西安, 车费: 12元"]


def test_two_tables_under_each_other_keep_their_own_headers(printed):
    first = "<table><tr><th>Ticket<th>Day<th>Week<tr><td>Adult<td>1<td>2<tr><td>Child<td>3<td>4</table>"
    second = "<table><tr><th>Tour<th>Bus<th>Boat<tr><td>North<td>5<td>6<tr><td>South<td>7<td>8</table>"
    lines = lines_of(printed(f"<style>td, th {{width: 6em; text-align: left}}</style>{first}<br>{second}"))
    assert lines[3:5] == ["Child, Week: 4", "North, Bus: 5"]


@pytest.mark.parametrize("style", [[("GRID", (0, 0), (-1, -1), 0.5, "black")], []])
def test_a_table_continues_on_the_next_page(style):
    file = io.BytesIO()
    rows = [["Part", "Weight", "Price"], *([f"P-{at}", f"{at} kg", f"${at + 100}"] for at in range(50))]
    SimpleDocTemplate(file).build([Table(rows, style=style)])
    body = load_pdf(file.getvalue(), "a.pdf")
    assert lines_of(body)[-1] == "P-49, Price: $149"
    assert body.words[-1].box.page == 2


@pytest.mark.parametrize("count", [2, 3])
def test_printed_columns_are_read_one_after_the_other(printed, count):
    text = " ".join(f"The parcel number {at} costs {at + 3} euros when it is sent by post." for at in range(14))
    body = printed(f"<h1>Rates</h1><div style='columns: {count}; text-align: justify'>{text}</div><p>The end.</p>")
    assert " ".join(body.text.split()) == f"Rates {text} The end."


def test_a_table_keeps_its_cells_above_columns_and_inside_one(printed):
    table = "<table width=100%><tr><th>Size<th>Price<th>Days<tr><td>Small<td>3 euros<td>2<tr><td>Large<td>12 euros<td>4"
    text = "Our couriers collect parcels every morning and deliver them on the same day. " * 6
    cells = "- Small, Price: 3 euros - Small, Days: 2 - Large, Price: 12 euros - Large, Days: 4 "
    above = printed(f"{table}</table><div style='columns: 2'>{text}</div>")
    inside = printed(f"<div style='columns: 2'><p>{text}</p>{table}</table><p>{text * 2}</p></div>")
    assert above.text.split() == (cells + text).split()
    assert inside.text.split() == (text + cells + text * 2).split()


@pytest.mark.parametrize(
    "layout", ["<div style='display: flex; gap: 60px'><div>{}</div><div>{}</div>", "<table><td>{}<td>{}"]
)
@pytest.mark.parametrize(
    "texts",
    [
        ("Standard shipping<br>costs 3 euros.", "Express shipping<br>costs 12 euros."),
        ("Cancelling", "You pay a handling fee of 3 euros,<br>which we take from the refund<br>that we send you."),
    ],
)
def test_paragraphs_that_stand_side_by_side_are_not_mixed(printed, layout, texts):
    body = printed("<style>td {padding: 20px}</style>" + layout.format(*texts))
    assert body.text.split() == " ".join(texts).replace("<br>", " ").split()


def test_columns_that_are_drawn_line_by_line_are_read_one_after_the_other():
    left = ["Standard shipping costs", "3 euros and takes a week."]
    right = ["Express shipping costs", "12 euros and takes a day."]

    def draw(canvas):
        for at, (one, other) in enumerate(zip(left, right, strict=True)):
            canvas.drawString(50, 700 - 15 * at, one)
            canvas.drawString(320, 700 - 15 * at, other)

    body = drawn(draw)
    assert lines_of(body) == [" ".join(left), " ".join(right)]
    (price,) = [word.box for word in body.words if body.text[word.start : word.end] == "12"]
    assert (price.left, price.bottom) == pytest.approx((320, 118), abs=2)


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("It costs $250<sup>1</sup> a year.", "It costs $250 [1] a year."),
        ("It has 10<sup>6</sup> cells on 40 m<sup>2</sup>.", "It has 10^6 cells on 40 m^2."),
        ("On the 8<sup>th</sup> day CO<sub>2</sub> fell.", "On the 8th day CO2 fell."),
        ("The limit is 30<sup>2</sup>.<p><sup>2</sup>15 on Sundays.", "The limit is 30 [2]. [2] 15 on Sundays."),
        ("It costs <s>9 euros</s> 12 euros, <u>tax included</u>.", "It costs 12 euros, tax included."),
        ("It costs <del>$9</del>$12.", "It costs $12."),
        ("票价为<s>九元</s>十二元。", "票价为 十二元。"),
        ("It costs <span style='color: white'>9 or</span> 12 euros.", "It costs 12 euros."),
        ("It costs <span style='opacity: 0'>9 or</span> 12 euros.", "It costs 12 euros."),
        ("It costs <span style='background: black'>9 or</span> 12 euros.", "It costs █ █ 12 euros."),
        ("It costs <span style='font-size: 1px'>9 or</span> 12 euros.", "It costs 12 euros."),
        ("It costs <span style='background: black; color: white'>12</span> euros.", "It costs 12 euros."),
    ],
)
def test_raised_struck_and_invisible_text(printed, html, text):
    assert " ".join(printed(html).text.split()) == text


def test_a_value_that_is_painted_over_or_has_no_ink_is_left_out():
    def draw(canvas):
        canvas.drawString(50, 700, "The fee is")
        canvas.drawString(110, 700, "9 euros.")
        canvas.setFillColor("white")
        canvas.rect(108, 695, 80, 18, stroke=0, fill=1)
        canvas.setFillColor("black")
        canvas.drawString(110, 700, "12 euros.")
        canvas.drawString(-300, 600, "Off the page.")
        canvas.drawString(50, 700, "It is 1 euro.", mode=3)

    assert drawn(draw).text == "The fee is 12 euros."


def test_a_footnote_mark_that_is_drawn_last_stays_with_its_word():
    def draw(canvas):
        canvas.drawString(50, 700, "The fee is $250")
        canvas.drawString(50, 685, "Pay it at the desk.")
        canvas.setFont("Helvetica", 7)
        canvas.drawString(50 + canvas.stringWidth("The fee is $250", "Helvetica", 12), 705, "1")

    assert drawn(draw).text == "The fee is $250 [1]\nPay it at the desk."
