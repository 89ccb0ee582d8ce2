"""Word and PowerPoint files give what a person sees."""

import docx
import pptx
import pytest
from docx.enum.style import WD_STYLE_TYPE
from docx.opc.constants import CONTENT_TYPE, RELATIONSHIP_TYPE
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from docx.shared import RGBColor
from pptx.util import Inches

from workbench.errors import InputError
from workbench.retrieval.loading import read_file

W = nsdecls("w")


def saved(file, path):
    file.save(path)
    return read_file(path)


def add_xml(paragraph, xml):
    paragraph._p.extend(parse_xml(f"<w:p {W}>{xml}</w:p>"))


def test_word_leaves_out_deleted_struck_and_hidden_text(tmp_path):
    file = docx.Document()
    file.styles.add_style("Gone", WD_STYLE_TYPE.CHARACTER).font.hidden = True
    file.styles.add_style("Old", WD_STYLE_TYPE.PARAGRAPH).font.strike = True
    file.styles.add_style("Older", WD_STYLE_TYPE.PARAGRAPH).base_style = file.styles["Old"]
    file.add_heading("Fees", 0)
    file.add_paragraph("It costs 1 euro.", "Older")
    paragraph = file.add_paragraph("It costs ")
    paragraph.add_run("2 euros ").font.strike = True
    paragraph.add_run("3 euros ").font.double_strike = True
    paragraph.add_run("4 euros ").font.hidden = True
    paragraph.add_run("5 euros ", "Gone")
    add_xml(
        paragraph,
        """<w:moveFrom><w:r><w:t>6 euros</w:t></w:r></w:moveFrom><w:r><w:t>1</w:t></w:r>
        <w:del><w:r><w:delText>5</w:delText></w:r></w:del><w:ins><w:r><w:t>2</w:t></w:r></w:ins>
        <w:r><w:instrText>PAGE</w:instrText></w:r>
        <w:sdt><w:sdtContent><w:r><w:t xml:space="preserve"> euros.</w:t></w:r></w:sdtContent></w:sdt>""",
    )
    (document,) = saved(file, tmp_path / "a.docx").documents
    assert (document.title, document.text) == ("Fees", "# Fees\n\nIt costs 12 euros.")


def test_word_gives_page_headers_numbers_footnotes_and_doubts(tmp_path):
    file = docx.Document()
    file.sections[0].header.paragraphs[0].text = "OBSOLETE"
    notes = f'<w:footnotes {W}><w:footnote w:id="7"><w:p><w:r><w:t>Yearly.</w:t></w:r></w:p></w:footnote></w:footnotes>'
    part = Part(PackURI("/word/footnotes.xml"), CONTENT_TYPE.WML_FOOTNOTES, notes.encode(), file.part.package)
    file.part.relate_to(part, RELATIONSHIP_TYPE.FOOTNOTES)
    file.add_paragraph("The room has 20 m", "List Number").add_run("2").font.superscript = True
    add_xml(file.add_paragraph("The fee is $250", "List Number"), '<w:r><w:footnoteReference w:id="7"/></w:r>')
    file.add_paragraph().add_run("It is free.").font.color.rgb = RGBColor(255, 255, 255)
    (document,) = saved(file, tmp_path / "a.docx").documents
    parts = ["OBSOLETE", "1. The room has 20 m^2", "2. The fee is $250 [1]", "[1] Yearly.", "It is free."]
    assert document.text.split("\n\n") == parts
    assert document.clause_at(document.text.index("$250")) == "2"
    assert [bool(block.uncertain) for block in document.blocks] == [False, False, False, False, True]


def fill_table(table):
    """Write a table with two header rows and with cells that are merged across and down."""
    for first, last in (((0, 0), (1, 0)), ((0, 1), (0, 2)), ((2, 1), (3, 1))):
        table.cell(*first).merge(table.cell(*last))
    texts = {(0, 0): "Who", (0, 1): "Summer", (1, 1): "Day", (1, 2): "Week", (2, 0): "Child", (3, 0): "Student"}
    for position, text in (texts | {(2, 1): "6 euros", (3, 2): "15 euros"}).items():
        table.cell(*position).text = text
    return "- Child, Summer, Day: 6 euros\n- Student, Summer, Day: 6 euros\n- Student, Summer, Week: 15 euros"


def test_a_word_table_keeps_its_merged_cells_and_drops_a_deleted_row(tmp_path):
    file = docx.Document()
    table = file.add_table(5, 3)
    expected = fill_table(table)
    table.cell(4, 0).text = "Staff"
    table.rows[4]._tr.get_or_add_trPr().append(parse_xml(f"<w:del {W}/>"))
    assert saved(file, tmp_path / "a.docx").documents[0].text == expected


def test_slides_give_what_the_audience_sees_and_note_the_rest(tmp_path):
    file = pptx.Presentation()
    slide, hidden = (file.slides.add_slide(file.slide_layouts[5]) for _ in range(2))
    slide.shapes.title.text = "Fees"
    hidden.shapes.title.text = "Layoffs"
    hidden.element.set("show", "0")
    slide.notes_slide.notes_text_frame.text = "Give 50% off if they ask."
    expected = fill_table(slide.shapes.add_table(4, 3, 0, Inches(4), Inches(6), Inches(2)).table)
    slide.shapes.add_textbox(Inches(20), 0, Inches(1), Inches(1)).text = "It costs 1 euro."
    paragraph = slide.shapes.add_textbox(0, Inches(2), Inches(5), Inches(1)).text_frame.paragraphs[0]
    for text, style in (
        ("It costs ", {}),
        ("$90 ", {"strike": "sngStrike"}),
        ("$250", {}),
        ("1", {"baseline": "30000"}),
    ):
        run = paragraph.add_run()
        run.text = text
        run.font._element.attrib.update(style)
    read = saved(file, tmp_path / "a.pptx")
    assert read.documents[0].text == f"## Fees\n\nIt costs $250 [1]\n\n{expected}"
    assert read.notes == ["a.pptx: left out 1 speaker note, 1 hidden shape, 1 hidden slide"]


@pytest.mark.parametrize("name", ["a.docx", "a.pptx", "a.xlsx"])
def test_a_damaged_file_names_the_cause(tmp_path, name):
    (tmp_path / name).write_bytes(b"PK\x03\x04 and then nothing")
    with pytest.raises(InputError, match=f"{name} is not a readable"):
        read_file(tmp_path / name)
