"""Random tables with merged cells, two header rows, empty cells and number formats, saved in five formats.

`python tests/random_tables.py FIRST_SEED COUNT` asks about COUNT tables in each format and prints the outcomes.
"""

import html
import itertools
import random
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import docx
import openpyxl
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfbase import cidfonts, pdfmetrics
from reportlab.platypus import Paragraph, SimpleDocTemplate, Spacer, Table

from workbench import Agent

# Each gives an Excel number format, the stored number and the text that Excel shows, for a whole number.
NUMBER_FORMATS = {
    "euros": lambda n: ('0" euros"', n, f"{n} euros"),
    "dollars": lambda n: ('"$"#,##0.00', n * 7.25, f"${n * 7.25:,.2f}"),
    "yuan": lambda n: ('0"元"', n, f"{n}元"),
    "percent": lambda n: ("0.0%", n / 1000, f"{n / 10:.1f}%"),
    "code": lambda n: ("00000", n, f"{n:05}"),
    "thousands": lambda n: ("#,##0", n * 137, f"{n * 137:,}"),
    "signed": lambda n: ("0.00", -n / 4, f"{-n / 4:.2f}"),
    "days": lambda n: ('0" days"', n, f"{n} days"),
}


@dataclass
class Topic:
    """`questions` name a {row} and a {column}. `groups` may stand over the columns, and `row_groups` beside rows."""

    title: str
    corner: str
    rows: str
    columns: str
    groups: str
    row_groups: str
    number_formats: str
    questions: tuple


TOPICS = [
    Topic(
        "Museum ticket prices",
        "Visitor",
        "Adult|Child|Student|Senior|Family|Large family|Teacher",
        "Morning|Afternoon|Evening|Late evening",
        "Summer|Winter|Spring",
        "Resident|Tourist",
        "euros|dollars",
        (
            "How much is a {row} ticket in the {column}?",
            "What does a {row} pay for the {column}?",
            "What's the {column} price for a {row}?",
            "{row}, {column}: how much does it cost?",
            "Could you tell me the museum's {column} fee for a {row}?",
            "How much would a {row} be charged in the {column}?",
        ),
    ),
    Topic(
        "Results by region",
        "Region",
        "North|South|North East|East|West|Central|Overseas",
        "Revenue|Net revenue|Profit|Orders|Returns|Headcount",
        "2023|2024|2025",
        "Retail|Wholesale",
        "thousands|signed|percent",
        (
            "What was the {column} of {row}?",
            "What is the {column} figure for the {row} region?",
            "For {row}, what does the table give as {column}?",
            "How much {column} did {row} have?",
            "What did {row} report for {column}?",
            "How high was {column} in the {row}?",
        ),
    ),
    Topic(
        "Runtime support",
        "Version",
        "v0.10.x|10.x|v0.12.x|12.x|1.2|1.20|11.2|2.1",
        "Build number|Downloads|Open issues|Closed issues|Support period",
        "Linux|Windows|macOS",
        "Stable|Nightly",
        "code|thousands|days",
        (
            "What is the {column} of {row}?",
            "What's the {column} for version {row}?",
            "Which {column} is listed for {row}?",
            "I need the {column} of {row}, please.",
            "{column} for {row}?",
        ),
    ),
    Topic(
        "Parcel rates",
        "Service",
        "Standard|Express|Express Plus|Economy|Same day|Plan A|Plan B",
        "Zone 1|Zone 2|Zone 3|Zone 12",
        "Small|Large|Extra large",
        "Business|Private",
        "euros|dollars",
        (
            "How much does {row} cost to {column}?",
            "What is the rate for {row} in {column}?",
            "What do I pay for a parcel with {row} to {column}?",
            "How much is it to send a parcel to {column} by {row}?",
            "What is the price of the {row} service for {column}?",
        ),
    ),
    Topic(
        "景区门票价格",
        "游客",
        "成人|儿童|学生|大学生|老人|军人|教师",
        "上午|下午|夜场|全天",
        "旺季|淡季|节假日",
        "本地|外地",
        "yuan",
        (
            "{row}{column}的票价是多少？",
            "{column}{row}票多少钱？",
            "请问{row}在{column}要花多少钱？",
            "{row}买{column}的门票需要多少元？",
            "景区{column}对{row}收费多少？",
        ),
    ),
    Topic(
        "各城市经营数据",
        "城市",
        "北京|南京|上海|西安|长沙|广州|海口",
        "收入|净收入|利润|订单量|退货量",
        "2023年|2024年|2025年",
        "线上|线下",
        "thousands|signed|percent",
        (
            "{row}的{column}是多少？",
            "{row}{column}有多少？",
            "帮我查一下{row}的{column}。",
            "{column}方面，{row}是多少？",
            "{row}的{column}达到了多少？",
        ),
    ),
]


@dataclass
class RandomTable:
    """`texts` and `numbers` are keyed by (row, column). Each of `merges` is (top, left, bottom, right), inclusive."""

    topic: Topic
    header_rows: int
    header_columns: int
    texts: dict = field(default_factory=dict)
    numbers: dict = field(default_factory=dict)
    merges: list = field(default_factory=list)
    row_names: dict = field(default_factory=dict)
    column_names: dict = field(default_factory=dict)

    def merge_at(self, row, column):
        covering = (one for one in self.merges if one[0] <= row <= one[2] and one[1] <= column <= one[3])
        return next(covering, (row, column, row, column))

    def shown(self, row, column):
        return self.texts.get(self.merge_at(row, column)[:2], "")

    def rows(self, text_at):
        height, width = max(self.row_names) + 1, max(self.column_names) + 1
        return [[text_at(row, column) for column in range(width)] for row in range(height)]

    def own_text(self, row, column):
        return self.texts.get((row, column), "")


def random_table(draw):
    topic = draw.choice(TOPICS)

    def some(names, low, high):
        return draw.sample(names.split("|"), draw.randint(low, high))

    has_groups, has_row_groups = draw.random() < 0.5, draw.random() < 0.25
    columns = [some(topic.groups, 2, 2), some(topic.columns, 2, 3)] if has_groups else [some(topic.columns, 2, 4)]
    rows = [some(topic.row_groups, 2, 2), some(topic.rows, 2, 3)] if has_row_groups else [some(topic.rows, 3, 6)]
    table = RandomTable(topic, len(columns), len(rows))
    table.row_names = dict(enumerate(itertools.product(*rows), table.header_rows))
    table.column_names = dict(enumerate(itertools.product(*columns), table.header_columns))
    if draw.random() < 0.7:
        table.texts[0, table.header_columns - 1] = topic.corner
    if has_groups:
        table.merges += [(0, column, 1, column) for column in range(table.header_columns)]
    for column, names in table.column_names.items():
        table.texts[table.header_rows - 1, column] = names[-1]
        if has_groups and names[-1] == columns[-1][0]:
            table.texts[0, column] = names[0]
            table.merges.append((0, column, 0, column + len(columns[-1]) - 1))
    for row, names in table.row_names.items():
        table.texts[row, table.header_columns - 1] = names[-1]
        if has_row_groups and names[-1] == rows[-1][0]:
            table.texts[row, 0] = names[0]
            table.merges.append((row, 0, row + len(rows[-1]) - 1, 0))
    fill_values(table, draw)
    return table


def fill_values(table, draw):
    """Every value differs from every other, so an answer from another cell cannot pass as right."""
    numbers = iter(draw.sample(range(2, 999), 60))
    formats = {column: draw.choice(table.topic.number_formats.split("|")) for column in table.column_names}
    taken = set()
    for row, column in itertools.product(table.row_names, table.column_names):
        if (row, column) in taken or draw.random() < 0.1:
            continue
        number_format, number, table.texts[row, column] = NUMBER_FORMATS[formats[column]](next(numbers))
        table.numbers[row, column] = (number_format, number)
        bottom, right = draw.choices([(row, column), (row + 1, column), (row, column + 1)], [10, 1, 1])[0]
        fits = bottom in table.row_names and right in table.column_names and (bottom, right) not in taken
        if fits and (bottom, right) != (row, column):
            table.merges.append((row, column, bottom, right))
            taken.add((bottom, right))


def random_question(table, draw):
    """Return a question about a random cell, and that cell's text."""
    row, column = draw.choice(list(table.row_names)), draw.choice(list(table.column_names))
    joint = " " if table.topic.title.isascii() else ""
    names = [joint.join(names) for names in (table.row_names[row], table.column_names[column])]
    if draw.random() < 0.5:
        names = [name.lower() for name in names]
    return draw.choice(table.topic.questions).format(row=names[0], column=names[1]), table.shown(row, column)


def html_of(table, draw):
    marks_headers = draw.random() < 0.8

    def cell(row, column):
        top, left, bottom, right = table.merge_at(row, column)
        tag = "th" if marks_headers and row < table.header_rows else "td"
        spans = f"rowspan={bottom - top + 1} colspan={right - left + 1}"
        return f"<{tag} {spans}>{html.escape(table.shown(row, column))}</{tag}>" * ((top, left) == (row, column))

    rows = "".join(f"<tr>{''.join(cells)}</tr>" for cells in table.rows(cell))
    return f"<meta charset=utf-8><h1>{table.topic.title}</h1><table>{rows}</table>"


def save_html(table, path, draw):
    path.write_text(html_of(table, draw), encoding="utf-8")


def save_markdown(table, path, draw):
    """Markdown cannot merge cells. A merged value is repeated, and a merged label is repeated or written once."""
    repeats_labels = draw.random() < 0.5

    def cell(row, column):
        is_value = row in table.row_names and column in table.column_names
        return table.shown(row, column) if is_value or repeats_labels else table.own_text(row, column)

    header, *rows = table.rows(cell)
    lines = [f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows)]
    path.write_text("\n".join([f"# {table.topic.title}", "", *lines, ""]), encoding="utf-8")


def save_xlsx(table, path, draw):
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    sheet.title = table.topic.title
    for (row, column), text in table.texts.items():
        cell = sheet.cell(row + 1, column + 1)
        cell.number_format, cell.value = table.numbers.get((row, column), ("@", text))
    for top, left, bottom, right in table.merges:
        sheet.merge_cells(start_row=top + 1, start_column=left + 1, end_row=bottom + 1, end_column=right + 1)
    workbook.save(path)


def save_docx(table, path, draw):
    document = docx.Document()
    document.add_heading(table.topic.title)
    grid = document.add_table(max(table.row_names) + 1, max(table.column_names) + 1)
    for top, left, bottom, right in table.merges:
        grid.cell(top, left).merge(grid.cell(bottom, right))
    for (row, column), text in table.texts.items():
        grid.cell(row, column).text = text
    document.save(path)


def save_pdf(table, path, draw):
    """Half of the tables have all their lines. The others have horizontal lines or none."""
    pdfmetrics.registerFont(cidfonts.UnicodeCIDFont("STSong-Light"))
    font, bold = ("Helvetica", "Helvetica-Bold") if table.topic.title.isascii() else ("STSong-Light",) * 2
    everything = ((0, 0), (-1, -1))
    style = [
        ("FONT", *everything, font, 9),
        ("FONT", (0, 0), (-1, table.header_rows - 1), draw.choice([font, bold]), 9),
        ("ALIGN", (table.header_columns, 0), (-1, -1), draw.choice(["LEFT", "CENTER", "RIGHT"])),
        ("VALIGN", *everything, draw.choice(["TOP", "MIDDLE", "BOTTOM"])),
        *(("SPAN", (left, top), (right, bottom)) for top, left, bottom, right in table.merges),
    ]
    if lines := draw.choice(["GRID", "GRID", "LINEBELOW", None]):
        style.append((lines, *everything, 0.5, "black"))
    title = Paragraph(table.topic.title, ParagraphStyle("title", fontName=bold, fontSize=15))
    SimpleDocTemplate(str(path)).build([title, Spacer(1, 20), Table(table.rows(table.own_text), style=style)])


FORMATS = {"html": save_html, "md": save_markdown, "xlsx": save_xlsx, "docx": save_docx, "pdf": save_pdf}


def outcomes(suffix, seeds, folder, questions_per_table=4):
    """Yield (outcome, seed, question, expected text, verdict) for random questions to an agent with no settings."""
    for seed in seeds:
        draw = random.Random(seed)
        table = random_table(draw)
        questions = [random_question(table, draw) for _ in range(questions_per_table)]
        path = folder / f"{seed}.{suffix}"
        FORMATS[suffix](table, path, draw)
        with Agent(sources=path, folder=folder / "agent") as agent:
            for question, expected in questions:
                verdict = agent.ask(question)
                if verdict.status == "verified":
                    outcome = "right" if verdict.answer == expected else "wrong"
                else:
                    outcome = "review" if expected else "empty cell, no answer"
                yield outcome, seed, question, expected, verdict


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:3])
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[3:] or FORMATS:
            counts = Counter()
            for result, *case, ruling in outcomes(name, range(first, first + count), Path(scratch)):
                counts[result] += 1
                if result in ("wrong", "review"):
                    print(name, result, *case, ruling.answer, ruling.reason, sep=" | ")
            print(name, dict(counts))
