"""CSV, xlsx and JSON give one document for each row, with the values that a person sees."""

import datetime

import pytest
from openpyxl import Workbook
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.styles import Font

from helpers import files
from workbench import RelationGraph
from workbench._core.tables import read_table
from workbench.errors import InputError
from workbench.retrieval.loaders.number_formats import shown_value
from workbench.retrieval.loading import read_file, triple_of

DAY = datetime.datetime(1958, 4, 25, 14, 5)


def read_text(folder, **texts):
    return read_file(next(files(folder, **texts).iterdir()))


def book_of(**sheets):
    book = Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def saved(book, folder):
    book.save(folder / "fees.xlsx")
    return read_file(folder / "fees.xlsx")


def fields(read):
    return [dict(document.fields) for document in read.documents]


@pytest.mark.parametrize(
    ("value", "code", "shown"),
    [
        (0.15, "0%", "15%"),
        (0.12345, "0.0%", "12.3%"),
        (1234, "00000", "01234"),
        (0.1 + 0.2, "General", "0.3"),
        (1200, "General", "1200"),
        (2.675, "0.00", "2.68"),
        (1234567.5, "#,##0.00", "1,234,567.50"),
        (-5, '"$"#,##0.00', "-$5.00"),
        (-5, "#,##0_);[Red](#,##0)", "(5)"),
        (-5, "0;[Red]0", "-5"),
        (0, '_("$"* #,##0_);_("$"* \\(#,##0\\);_("$"* "-"??_);_(@_)', "$-"),
        (12.5, "#,##0.00\\ [$€-407]", "12.50 €"),
        (6, '0" euros"', "6 euros"),
        (6, 'General" kg"', "6 kg"),
        (2500000, '0.0,,"M"', "2.5M"),
        (5551234567, "[<=9999999]###-####;(###) ###-####", "(555) 123-4567"),
        (12345, "0.00E+00", "1.23E+04"),
        (1.5, "# ?/?", "1 1/2"),
        (35000, '0\\.0,"万"', "3.5万"),
        (7, ";;;", ""),
        ("secret", ";;;", ""),
        (1234, "@", "1234"),
        (True, "General", "TRUE"),
        (DAY, "dd/mm/yy", "1958-04-25"),
        (DAY, "d mmmm yyyy", "25 April 1958"),
        (DAY, "mmm-yy", "Apr-1958"),
        (DAY, 'yyyy"年"m"月"d"日"', "1958年4月25日"),
        (DAY, "yyyy-mm-dd hh:mm", "1958-04-25 14:05"),
        (DAY.time(), "h:mm AM/PM", "2:05 PM"),
        (datetime.timedelta(hours=36, minutes=5), "[h]:mm", "36:05"),
    ],
)
def test_a_value_is_shown_as_its_number_format_says(value, code, shown):
    assert shown_value(value, code) == shown


def test_a_workbook_gives_cells_as_shown(tmp_path):
    price = CellRichText(
        TextBlock(InlineFont(strike=True), "$90 "), "$250", TextBlock(InlineFont(vertAlign="superscript"), "1")
    )
    book = book_of(Sheet=[["shop", "discount", "zip", "old", "price"], ["North", 0.15, 1234, 9, price]])
    sheet = book["Sheet"]
    sheet["B2"].number_format = "0%"
    sheet["C2"].number_format = "00000"
    sheet["D2"].font = Font(strike=True)
    read = saved(book, tmp_path)
    assert fields(read) == [{"shop": "North", "discount": "15%", "zip": "01234", "old": "", "price": "$250 [1]"}]
    assert read.documents[0].name == "fees.xlsx, row North"


def test_merged_cells_fill_headers_groups_and_values(tmp_path):
    rows = [["Prices"], [], ["Who", "Summer"], [None, "Day", "Week"], ["Pool"], ["Child", 6], ["Gym"], ["Child", 3, 9]]
    book = book_of(Sheet=rows)
    for cells in ("A1:C1", "A3:A4", "B3:C3", "A5:C5", "B6:C6", "A7:C7"):
        book["Sheet"].merge_cells(cells)
    read = saved(book, tmp_path)
    assert fields(read) == [
        {"group": "Pool", "Who": "Child", "Summer, Day": "6", "Summer, Week": "6"},
        {"group": "Gym", "Who": "Child", "Summer, Day": "3", "Summer, Week": "9"},
    ]
    assert read.documents[0].sections[0].heading == "Prices"


def test_every_visible_sheet_is_read_and_what_is_hidden_is_noted(tmp_path):
    rows = [["who", "cost", "margin", "price"], ["Child", 1, 2, 6], ["Staff", 1, 2, 0], ["Adult", 1, 2, "=D2*2"]]
    book = book_of(Pool=rows, Gym=[["who", "price"], ["Child", 9]], Layoffs=[["who", "pay"], ["Bo", 1]], Empty=[])
    book["Layoffs"].sheet_state = "veryHidden"
    book["Pool"].row_dimensions[3].hidden = True
    book["Pool"].column_dimensions.group("B", "C", hidden=True)
    read = saved(book, tmp_path)
    assert [(row.table, *row.fields.values()) for row in read.documents] == [
        ("Pool", "Child", "6"),
        ("Pool", "Adult", ""),
        ("Gym", "Child", "9"),
    ]
    assert read.notes == ["fees.xlsx: left out 1 formula result, 1 hidden row, 2 hidden columns, 1 hidden sheet"]
    with pytest.raises(InputError, match="Pool and Gym both fit"):
        read_table(tmp_path / "fees.xlsx", lambda names: "who" in names)
    assert "pay" not in read_table(tmp_path / "fees.xlsx", lambda names: "pay" in names).columns


def test_tables_below_and_beside_each_other_keep_their_own_headers(tmp_path):
    rows = [["who", "price", None, "room", "size"], ["Child", 6, None, "Hall", 90], ["Adult", 9], []]
    read = saved(book_of(Sheet=[*rows, ["Lockers"], ["kind", "deposit"], ["Small", 2]]), tmp_path)
    assert fields(read) == [
        {"who": "Child", "price": "6"},
        {"who": "Adult", "price": "9"},
        {"room": "Hall", "size": "90"},
        {"kind": "Small", "deposit": "2"},
    ]


@pytest.mark.parametrize(
    "text",
    [
        "who,day,week\nChild,6,9\nAdult,8,12\n",
        "Exported on,2027-01-04,\nwho,day,week\nChild,6,9\nAdult,8,12\n",
        "Exported by,Ann\nRows,2\n\nwho,day,week\nChild,6,9\n\nAdult,8,12\n",
        "Prices, 2027\nwho;day;week\nChild;6;9\nAdult;8;12\n",
        "sep=;\nwho;day;week;;\nChild;6;9;;\nwho;day;week;;\nAdult;8;12;;\n",
        ",,,\n,who,day,week\n,Child,6,9\n,Adult,8,12\n",
    ],
)
def test_the_header_of_a_csv_is_found_below_any_title(tmp_path, text):
    expected = [{"who": "Child", "day": "6", "week": "9"}, {"who": "Adult", "day": "8", "week": "12"}]
    assert fields(read_text(tmp_path, a_csv=text)) == expected


def test_a_very_long_cell_is_read(tmp_path):
    text = "A long sentence. " * 10_000
    (document,) = read_text(tmp_path, a_csv=f"title,text\nLong,{text}\n").documents
    assert document.text == text.strip()


def test_rows_of_numbers_with_no_header_are_kept_and_uncertain(tmp_path):
    rows = read_text(tmp_path, a_csv="Child,6,9\nAdult,8,12\n").documents
    assert [(row.row, bool(row.uncertainty_in(0, 1))) for row in rows] == [("Child", True), ("Adult", True)]


@pytest.mark.parametrize(
    "triples",
    [
        [("Ann", "employer", "Acme"), ("Acme", "country", "Peru")],
        [("Ann", "employer", "Acme"), ("Bo", "born in", "Rome")],
        [("ann", "employer", "acme"), ("bo", "employer", "zenith")],
        [("张三", "雇主", "华星"), ("华星", "国家", "中国")],
        [("Ann", "born", "1958")],
    ],
)
def test_triples_with_no_header_keep_their_first_fact(tmp_path, triples):
    read = read_text(tmp_path, a_tsv="".join("\t".join(triple) + "\n" for triple in triples))
    assert [triple_of(document) for document in read.documents] == triples
    assert RelationGraph(tmp_path / "a.tsv").triples == triples


@pytest.mark.parametrize("header", ["name\trole\tcity", "Name\tRole\tCity", "姓名\t职位\t城市"])
def test_an_ordinary_table_of_three_columns_is_no_list_of_triples(tmp_path, header):
    read = read_text(tmp_path, a_tsv=f"{header}\nAnn\tcook\tRome\nBo\tcook\tLima\n")
    assert [list(row) for row in fields(read)] == [header.split("\t")] * 2


def test_json_gives_rows_for_lists_of_objects_and_lines_for_the_rest(tmp_path):
    text = '{"plans": {"pro": {"price": 1.10, "tags": ["a", "b"]}}, "shops": [{"id": "N", "at": {"city": "Rome"}}]}'
    lines, row = read_text(tmp_path, a_json=text).documents
    assert lines.text == "- plans, pro, price: 1.10\n- plans, pro, tags: a, b"
    assert (row.table, row.row, row.fields) == ("shops", "N", {"id": "N", "at.city": "Rome"})


@pytest.mark.parametrize(
    ("text", "cause"),
    [('{"a": 1,\n', "line 2: not valid JSON"), ('{"a": 1, "a": 2}', "same key twice"), ("[" * 5000, "nested")],
)
def test_bad_json_names_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_text(tmp_path, a_json=text)


def test_a_word_like_confidential_does_not_reveal_its_hidden_row_or_column(tmp_path):
    book = book_of(Sheet=[["who", "price", "note"], ["Child", 6, "Confidential"], ["Adult", 9, "Cost 2"], ["Staff", 0]])
    book["Sheet"]["B4"] = "Confidential"
    book["Sheet"].column_dimensions["C"].hidden = True
    book["Sheet"].row_dimensions[4].hidden = True
    text = " ".join(document.text for document in saved(book, tmp_path).documents)
    assert ("Adult" in text, "Cost" in text, "Staff" in text) == (True, False, False)


def test_rows_that_may_be_a_second_table_are_uncertain(tmp_path):
    rows = read_text(tmp_path, a_csv="who,price\nChild,6\nAdult,9\n\nroom,size\nHall,90\n").documents
    assert [row.row for row in rows if row.uncertainty_in(0, 1)] == ["room", "Hall"]
