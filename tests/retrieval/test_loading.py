import shutil
import sys
from datetime import date

import pdfplumber
import pypdfium2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import files, pdf_of
from workbench.errors import InputError
from workbench.retrieval.chunking import marked_headings, sections_of
from workbench.retrieval.loaders.markdown import load_markdown
from workbench.retrieval.loading import read_file


def one(folder, **texts):
    (document,) = read_file(next(files(folder, **texts).iterdir())).documents
    return document


def outline(document):
    return [(section.heading, document.text[section.start : section.end]) for section in document.sections]


def test_markdown_is_split_at_headings_but_not_inside_code(tmp_path):
    document = one(tmp_path, a_md="# Shop\n\n## VIP only\n\n### Returns\n\nFree.\n\n```\n# no heading\n```\n")
    assert document.title == "Shop"
    assert outline(document) == [("VIP only > Returns", "### Returns\n\nFree.\n\n```\n# no heading\n```")]


def test_html_gives_what_a_visitor_reads(tmp_path):
    page = """<title>Fees</title><meta name=permission content="ann, bo"><script>x=1</script><h2>Cards &amp; cash</h2>
    <p>The fee is <b>2</b>%.<span style="display: none">It is <i>9</i>%.</span><!-- or 8% --></p>
    <table><tr><td>EU<td>1%</table>"""
    document = one(tmp_path, a_html=page)
    assert document.text == "## Cards & cash\n\nThe fee is 2%.\n\n| EU | 1% |"
    assert (document.title, document.permission) == ("Fees", ({"ann", "bo"},))


def test_python_is_split_at_definitions(tmp_path):
    document = one(tmp_path, a_py="import x\n\nclass A:\n    @staticmethod\n    def f():\n\n        return 1\n")
    assert outline(document)[-1] == ("A > f", "@staticmethod\n    def f():\n\n        return 1")


def test_clauses_are_numbered_and_a_list_stays_with_its_lead(tmp_path):
    text = "VIP only:\n\n1. Free returns\n2. Free calls\n\nSection 12. Law\nOhio, as Section 3 says."
    text += "\n\n第十三条 附则\n无。"
    document = one(tmp_path, a_txt=text)
    assert [document.clause_at(text.index(word)) for word in ("VIP", "says", "无")] == [None, "12", "13"]
    assert outline(document)[0][1] == "VIP only:\n\n1. Free returns\n2. Free calls"


@given(
    st.lists(
        st.sampled_from(["## H\n", "word ", "End. ", "\n\n", "中文句子。", "x" * 900, "Long one. " * 90]), max_size=25
    )
)
def test_chunks_cover_all_text_once_and_stay_small(parts):
    text = "".join(parts)
    chunks = [
        chunk
        for section in sections_of(text, marked_headings(load_markdown(text).blocks), "")
        for chunk in section.chunks
    ]
    assert "".join("".join(text[a:b] for a, b in chunks).split()) == "".join(text.split())
    assert all(b - a <= 840 for a, b in chunks)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gb18030"])
def test_a_file_as_windows_saves_it_reads_like_a_clean_one(tmp_path, encoding):
    text = "---\nDate: 2026年3月1日\nPermission: ann；bo\n---\n# 退货政策\n\n"
    text += "收到商品之后七天内可以退货，运费由商家承担。\n"
    (tmp_path / "A.MD").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    (document,) = read_file(tmp_path / "A.MD").documents
    assert (document.title, document.date, document.permission) == ("退货政策", date(2026, 3, 1), ({"ann", "bo"},))
    assert document.text == one(tmp_path / "clean", a_md=text).text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("---\npermission: [ann\n---\nSecret.", "front matter"),
        ("---\npermission: ann\nSecret.", "front matter"),
        ("---\npermission：ann\n---\nSecret.", "front matter"),
        ("---\ndate: 03/04/2026\n---\nText.", "not one clear day"),
        ("+++\npermission = 'hr'\n+++\nSecret.", "seems to declare a permission"),
        ("<meta name='permission' content='hr'>\nSecret.", "seems to declare a permission"),
        ("\n \n", "holds no text"),
    ],
)
def test_a_file_that_is_unclear_about_itself_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        one(tmp_path, a_md=text)


def test_each_row_is_a_document_with_its_own_permission(tmp_path):
    rows = read_file(files(tmp_path, pay_csv="id;pay;permission\n7;10,50;ann\n8;20,25;\n") / "pay.csv").documents
    assert [(row.name, row.permission) for row in rows] == [("pay.csv, row 7", ({"ann"},)), ("pay.csv, row 8", ())]


@pytest.mark.parametrize("turned", [False, True])
def test_a_box_covers_just_the_quoted_words(tmp_path, turned):
    file = pdf_of(
        tmp_path / "a.pdf", ["Cover"], ["First this, then the quoted", "words here and no more."], turned=turned
    )
    (document,) = read_file(file).documents
    boxes = document.boxes(document.text.index("the quoted"), document.text.index(" and no"))
    with pdfplumber.open(file) as other:
        under = [
            letter["text"]
            for letter in other.pages[1].chars
            for box in boxes
            if box.left < (letter["x0"] + letter["x1"]) / 2 < box.right
            and box.top < (letter["top"] + letter["bottom"]) / 2 < box.bottom
        ]
    assert {box.page for box in boxes} == {2}
    assert "".join(under).replace(" ", "") == "thequotedwordshere"


@pytest.fixture
def scan(tmp_path):
    typed = pdf_of(tmp_path / "typed.pdf", ["The deposit is 500 euros.", "", "Keys are handed over on arrival."])
    pypdfium2.PdfDocument(typed)[0].render(scale=3).to_pil().save(tmp_path / "scan.pdf", resolution=216)
    return tmp_path / "scan.pdf"


@pytest.mark.skipif(not shutil.which("tesseract"), reason="Tesseract is not installed")
def test_a_scan_is_read_with_boxes_where_the_words_are(scan):
    scanned, typed = (read_file(file).documents[0] for file in (scan, scan.with_name("typed.pdf")))
    assert scanned.text == typed.text
    assert scanned.boxes(4, 18)[0] == pytest.approx(typed.boxes(4, 18)[0], abs=4)


def test_a_scan_without_the_extra_and_a_broken_pdf_name_the_cause(scan, monkeypatch):
    monkeypatch.setitem(sys.modules, "pytesseract", None)
    with pytest.raises(InputError, match="page 1: scanned, which needs Tesseract"):
        read_file(scan)
    scan.write_bytes(b"%PDF-1.4 and then nothing")
    with pytest.raises(InputError, match="not a readable PDF"):
        read_file(scan)
