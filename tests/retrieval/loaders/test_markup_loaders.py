"""HTML, Markdown, reStructuredText and plain text give what a person sees."""

import pytest

from helpers import files
from workbench.retrieval.loaders.html import load_html
from workbench.retrieval.loaders.markdown import load_markdown
from workbench.retrieval.loaders.rst import load_rst
from workbench.retrieval.loaders.text import load_text
from workbench.retrieval.loading import read_file


def doubts(body):
    return [body.text[block.start : block.end] for block in body.blocks if block.uncertain]


@pytest.mark.parametrize(
    ("rows", "lines"),
    [
        (
            "<tr><th>Pass<th>Child<th>Student<th>Adult<tr><td>Day<td colspan=2>6 euros<td>15 euros",
            ["Day, Child: 6 euros", "Day, Student: 6 euros", "Day, Adult: 15 euros"],
        ),
        (
            "<tr><th>Ticket<th>Price<th>Fee<tr><td>Child<td rowspan=2>12 euros<td>1 euro<tr><td>Student<td>3 euros",
            ["Child, Price: 12 euros", "Child, Fee: 1 euro", "Student, Price: 12 euros", "Student, Fee: 3 euros"],
        ),
        (
            "<tr><th rowspan=2>Who<th colspan=2>Summer<tr><th>Day<th>Week<tr><td>Child<td>3 euros<td>12 euros",
            ["Child, Summer, Day: 3 euros", "Child, Summer, Week: 12 euros"],
        ),
        (
            "<tr><td><td colspan=2>Summer<tr><td><td>Day<td>Week<tr><td>Child<td>3 euros<td>12 euros",
            ["Child, Summer, Day: 3 euros", "Child, Summer, Week: 12 euros"],
        ),
        (
            "<tr><th>Zone<th>Who<th>Price<tr><td rowspan=0>North<td>Child<td>3 euros<tr><td>Adult<td>9 euros",
            ["North, Child, Price: 3 euros", "North, Adult, Price: 9 euros"],
        ),
        (
            "<tr><th>Who<th>Price<tr><td colspan=99>Pool<tr><td>Child<td>3<tr><td colspan=2>Gym<tr><td>Child<td>5",
            ["Pool", "Pool, Child, Price: 3", "Gym", "Gym, Child, Price: 5"],
        ),
        (
            "<tr><th>Who<th>Day<th>Week<tr><td>Child<td><td>9 euros<tr><td>Adult<td><s>4 euros</s><td>",
            ["Child, Week: 9 euros", "Adult"],
        ),
        (
            "<tr><th>Who<th hidden>Cost<th>Price<tr><td>Child<td hidden>1<td>6<tr hidden><td>Staff<td>0<td>0",
            ["Child, Price: 6"],
        ),
        (
            "<tfoot><tr><td>All<td>9</tfoot><thead><tr><td>Who<td>2025</thead><tbody><tr><td>Child<td>6",
            ["Child, 2025: 6", "All, 2025: 9"],
        ),
    ],
)
def test_each_value_of_an_html_table_stands_under_its_own_headers(rows, lines):
    body = load_html(f"<table>{rows}</table>")
    assert body.text.splitlines() == [f"- {line}" for line in lines]
    (grid,) = body.grids
    assert not grid.uncertain
    for position, (start, end) in grid.spans.items():
        assert body.text[start:end].endswith(f": {grid.text_at(*position)}")


def test_a_table_of_divs_is_a_table_and_a_layout_table_is_not():
    rows = [("columnheader", "Who", "Price"), ("cell", "Child", "6 euros")]
    cells = "".join(
        f"<div role=row><i role=x></i><div role={r}>{a}</div><div role={r}>{b}</div></div>" for r, a, b in rows
    )
    page = f"<table><tr><td>Menu<td><h1>Fees</h1><div role=table>{cells}</div></table>"
    assert load_html(page).text == "Menu\n\n# Fees\n\n- Child, Price: 6 euros"


@pytest.mark.parametrize(
    "rows",
    [
        "<tr><td>Child<td>3 euros<td>4 euros<tr><td>Adult<td>5 euros<td>6 euros",
        "<tr><th>A<th>B<th>C<tr><td>x<td rowspan=2>6 euros<td>2<tr><td colspan=3>y",
        "<tr><th>Who<th>Price<tr><td>Child<td><table><tr><td>Day<td>6 euros</table>",
    ],
)
def test_a_table_with_no_header_or_a_broken_shape_is_uncertain(rows):
    assert any("6 euros" in text for text in doubts(load_html(f"<table>{rows}</table>")))


@pytest.mark.parametrize(
    ("sheet", "attributes"),
    [
        ("", 'style="text-decoration: line-through"'),
        ("", 'style="TEXT-DECORATION-LINE: underline line-through"'),
        ("", 'style="display:/**/none"'),
        ("", 'style="opacity: 0.0"'),
        ("", 'style="font-size: 0px"'),
        ("", 'style="color: rgba(0,0,0,0)"'),
        ("", 'style="position: absolute; left: -9999px"'),
        ("", 'style="max-height: 0; overflow: hidden"'),
        ("", 'class="d-none"'),
        ("", 'class="line-through"'),
        (".old { display: none }", "class=old"),
        ("p > span#x, a::after { visibility: hidden }", "id=x"),
        ("[data-was] { text-decoration: line-through red }", "data-was"),
        ("#x { display: none } span.a.b { display: inline }", 'id=x class="a b"'),
        (".a { display: none !important }", 'class=a style="display: inline"'),
        ("@media screen and (min-width: 600px) { .a { display: none } }", "class=a"),
        ("p { .a { display: none } }", "class=a"),
        ("@layer base { .a { clip: rect(0, 0, 0, 0) } }", "class=a"),
    ],
)
def test_text_that_css_hides_or_strikes_is_left_out(sheet, attributes):
    page = f"<style>{sheet}</style><p>It costs <span {attributes}><b>9</b> euros</span> 12 euros.</p>"
    assert load_html(page).text == "It costs 12 euros."


@pytest.mark.parametrize(
    ("sheet", "attributes"),
    [
        ("@media print { .a { display: none } }", "class=a"),
        ("@media (max-width: 600px) { .a { display: none } }", "class=a"),
        (".a { display: none } .a.on { display: inline }", 'class="a on"'),
        ("p { font-size: 0 } span { font-size: 14px }", ""),
        ("p { visibility: hidden } span { visibility: visible }", ""),
        (".a { opacity: 0; animation: appear 1s forwards }", "class=a"),
        (".a:hover, .a::before { display: none }", "class=a"),
        ("p { background: navy } span { color: #fff }", ""),
        ("", 'class="hidden md:inline" style="opacity: 0.5"'),
    ],
)
def test_text_that_css_leaves_visible_is_read(sheet, attributes):
    body = load_html(f"<style>{sheet}</style><p><span {attributes}>12 euros</span></p>")
    assert (body.text, doubts(body)) == ("12 euros", [])


def test_white_text_on_white_is_uncertain():
    assert doubts(load_html('<p>Tea.</p><p style="color: #FFF">9 euros</p>')) == ["9 euros"]


def test_a_linked_style_sheet_and_its_imports_apply(tmp_path):
    files(tmp_path / "css", site_css='@import "more.css";', more_css=".was { text-decoration: line-through }")
    page = '<link rel=stylesheet href="css/site.css?v=2"><p>It costs <i class=was>9 euros</i> 12 euros.'
    read = read_file(files(tmp_path, a_html=page) / "a.html")
    assert read.documents[0].text == "It costs 12 euros."
    assert not read.has_stale_links()
    files(tmp_path / "css", more_css="")
    assert read.has_stale_links()


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("$250<sup>1</sup> a year", "$250 [1] a year"),
        ("25<sup><a href=#n>2</a></sup> days", "25 [2] days"),
        ('$250<span style="vertical-align: super">1</span>', "$250 [1]"),
        ('$250<a class=note href="#n1">1</a>', "$250 [1]"),
        ('$250<span style="font-size: 70%; position: relative; top: -0.5em">1</span>', "$250 [1]"),
        ("6 euros<sup>*</sup>", "6 euros [*]"),
        ("10<sup>6</sup> cycles on 5 m<sup>2</sup>", "10^6 cycles on 5 m^2"),
        ("10<sup>-</sup><sup>3</sup>", "10^-3"),
        ("the 1<sup>st</sup> H<sub>2</sub>O and 101<sub>2</sub>", "the 1st H2O and 101_2"),
        ("re&shy;fund 1<s>9</s>2", "refund 1 2"),
        ('<div style="display: flex"><span>12</span><span>50</span></div>', "12 50"),
        ("<math><msup><mn>10</mn><mn>6</mn></msup></math>", "10^6"),
    ],
)
def test_raised_and_lowered_text_never_joins_a_number(html, text):
    assert load_html(html).text == text


@pytest.mark.parametrize(
    ("table", "lines"),
    [
        ("| | Day | Week |\n|-|-|-|\n| Child | 4 euros | 6 euros |", ["Child, Day: 4 euros", "Child, Week: 6 euros"]),
        ("Who | Day | Week\n-|-|-\nA \\| B | 4 euros | **6** euros", ["A | B, Day: 4 euros", "A | B, Week: 6 euros"]),
        ("| Who | Day | Week |\n|-|-|-|\n| Child || ~~5~~ 6 euros |", ["Child, Week: 6 euros"]),
        ("> | Who | Price |\n> |-|-|\n> | Child | 6 euros<sup>1</sup> |", ["Child, Price: 6 euros [1]"]),
        (
            "| | Summer | | Winter | |\n|-|-|-|-|-|\n| | Day | Week | Day | Week |\n| Child | 1 | 2 | | 4 |",
            ["Child, Summer, Day: 1", "Child, Summer, Week: 2", "Child, Winter, Week: 4"],
        ),
        (
            "| Zone | Who | Price |\n|-|-|-|\n| North | Child | 1 |\n| South | Adult | 2 |\n| | Child | 3 |",
            ["North, Child, Price: 1", "South, Adult, Price: 2", "South, Child, Price: 3"],
        ),
    ],
)
def test_each_value_of_a_markdown_table_stands_under_its_own_headers(table, lines):
    body = load_markdown(f"# Fees\n\n{table}\n\nThe end.\n")
    assert body.text.strip() == "# Fees\n\n" + "\n".join(f"- {line}" for line in lines) + "\n\nThe end."
    assert [block.kind for block in body.blocks] == ["heading", "table", "paragraph"]
    assert body.text[body.grids[0].start :].startswith(f"- {lines[0]}")


@pytest.mark.parametrize(
    "text",
    [
        "| Who | Price |\n|-|-|\n| A | B | 6 euros |",
        "| | | |\n|-|-|-|\n| Child | 4 euros | 6 euros |\n| Adult | 5 euros | 7 euros |",
        "<!-- toc -->\n\n| Who | Day | Week |\n|-|-|\n| Child | 4 euros | 6 euros |",
        "<pre>Who      Day       Week\nChild              6 euros</pre>",
        "| Who | Day | Week |\n|-|-|\n| Child | 4 euros | 6 euros |",
        "```\nWho      Day       Week\nChild              6 euros\n```",
    ],
)
def test_a_malformed_or_typed_table_is_uncertain(text):
    assert doubts(load_markdown(text))


def test_plain_text_is_uncertain_only_where_it_is_laid_out_in_columns():
    table = "Who\tDay\tWeek\nChild\t\t6 euros"
    body = load_text(f"Prices.  They rise.  Sorry.\nYes.  We know.  It is so.\n{table}\nThe end.")
    assert doubts(body) == [table]


@pytest.mark.parametrize(
    "text",
    [
        "It costs ~~9\neuros~~ 12 euros.",
        "It costs ~9 euros~ 12 euros.",
        "It costs <del>9 euros</del> 12 euros.",
        "It costs <!-- 9 euros --> 12 euros.",
        "<style>.x { display: none }</style>\n\nIt costs <span class=x>9 euros</span> 12 euros.",
        "<div hidden>\n\nIt costs *9* euros.\n\n</div>\n\nIt costs 12 euros.",
        "[//]: # (It costs 9 euros.)\n\nIt costs 12 euros.",
    ],
)
def test_markdown_leaves_out_what_its_page_does_not_show(text):
    assert " ".join(load_markdown(text).text.split()) == "It costs 12 euros."


def test_markdown_without_tables_or_html_keeps_the_offsets_of_the_file():
    text = "# Use\n\nCall `f(~~x~~)` with a List<String>, in ~5 or ~7 days.\n\n    <b>code</b>\n\n- [a](b)\n"
    assert load_markdown(text).text == text


def test_markdown_with_html_keeps_its_clause_numbers(tmp_path):
    text = "# Terms of C#\n\n<!-- toc -->\n\n7. Rent is due monthly.\n   - In cash.\n8. Ohio law applies."
    (document,) = read_file(files(tmp_path, a_md=text) / "a.md").documents
    assert (document.title, document.clause_at(document.text.index("Ohio"))) == ("Terms of C#", "8")


def test_a_markdown_footnote_mark_stands_apart():
    body = load_markdown("It costs $250[^1].\n\n[^1]: Yearly.")
    assert body.text == "It costs $250 [1].\n\n[1]   Yearly."
    assert (body.blocks[-1].kind, body.blocks[-1].label) == ("footnote", "1")


def test_restructured_text_gives_headings_fields_tables_and_unknown_directives(tmp_path):
    (tmp_path / "secret.txt").write_text("A secret.")
    text = f"""Fees
====

:Rows: 178

.. It costs 9 euros.

A :class:`~shop.Pass` costs $250 [1]_ for 10\\ :sup:`3` rides.

+---------+---------+----------+
| Who     | Day     | Week     |
+=========+=========+==========+
| Child   | 6 euros | 9 euros  |
+---------+         +----------+
| Student |         | 11 euros |
+---------+---------+----------+

.. deprecated:: 2.0
   Use the app.

.. include:: {tmp_path / "secret.txt"}

.. [1] Yearly.
"""
    body = load_rst(text, "a.rst")
    assert body.text.split("\n\n") == [
        "# Fees",
        "- Rows: 178",
        "A shop.Pass costs $250 [1] for 10^3 rides.",
        "- Child, Day: 6 euros\n- Child, Week: 9 euros\n- Student, Day: 6 euros\n- Student, Week: 11 euros",
        "deprecated: 2.0\nUse the app.",
        "[1] Yearly.",
    ]
    assert body.notes == ["a.rst: the files that it includes are not read as part of it"]


def test_look_alike_chinese_characters_become_the_ordinary_ones(tmp_path):
    (document,) = read_file(files(tmp_path, a_txt="每\u2f49租\u2fa6为2³元。") / "a.txt").documents
    assert document.text == "每月租金为2³元。"
