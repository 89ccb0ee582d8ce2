"""Covered text, and numbers that lack a part, cannot be verified. The text around them still can."""

import docx
import pytest
from docx.enum.text import WD_COLOR_INDEX
from reportlab.pdfgen.canvas import Canvas

from workbench.retrieval.loaders.html import load_html
from workbench.retrieval.loaders.number_formats import shown_value
from workbench.retrieval.loading import read_file


def verifiable(path):
    """Return the lines of a file from which a quote may be verified."""
    lines = []
    for document in read_file(path).documents:
        start = 0
        for line in document.text.split("\n"):
            if line and not document.uncertainty_in(start, start + len(line)):
                lines.append(line)
            start += len(line) + 1
    return lines


def test_a_black_highlight_in_word_covers_its_text(tmp_path):
    file = docx.Document()
    for colour in (WD_COLOR_INDEX.BLACK, WD_COLOR_INDEX.YELLOW):
        file.add_paragraph("She earns ").add_run("61,000 euros.").font.highlight_color = colour
    file.save(tmp_path / "a.docx")
    assert read_file(tmp_path / "a.docx").documents[0].text == "She earns █\n\nShe earns 61,000 euros."
    assert verifiable(tmp_path / "a.docx") == ["She earns 61,000 euros."]


@pytest.mark.parametrize("covered", ["61,000", "61,0", "6"])
@pytest.mark.parametrize("colour", ["black", "white", "red"])
def test_a_box_over_any_part_of_a_number_in_a_pdf_covers_it(tmp_path, colour, covered):
    canvas = Canvas(str(tmp_path / "a.pdf"))
    canvas.drawString(70, 780, "We are at the station.")
    canvas.drawString(70, 700, "She earns 61,000 euros.")
    canvas.setFillColor(colour)
    canvas.rect(70 + canvas.stringWidth("She earns "), 695, canvas.stringWidth(covered), 17, fill=1, stroke=0)
    canvas.save()
    assert read_file(tmp_path / "a.pdf").documents[0].text.endswith("She earns █ euros.")
    assert verifiable(tmp_path / "a.pdf") == ["We are at the station."]


@pytest.mark.parametrize(
    "note", ["All amounts are in thousands of euros.", "(in millions)", "EUR '000", "Budget in €m", "单位：万元"]
)
def test_a_note_on_the_scale_holds_back_only_the_numbers_of_a_table(tmp_path, note):
    table = "|Team|Budget|Lead|Share|\n|-|-|-|-|\n|Alpha|125|Ann|5%|"
    for text in (f"{note}\n\n{table}", f"{table}\n\n{note}"):
        (tmp_path / "a.md").write_text(text, encoding="utf-8")
        assert set(verifiable(tmp_path / "a.md")) == {note, "- Alpha, Lead: Ann", "- Alpha, Share: 5%"}
    (tmp_path / "a.csv").write_text(f"{note}\n\nTeam,Budget\nAlpha,125\n", encoding="utf-8")
    assert verifiable(tmp_path / "a.csv") == ["Team: Alpha"]


@pytest.mark.parametrize("text", ["It is used in thousands of homes.", "We raised $5 million.", "单位：千克"])
def test_other_large_numbers_are_no_note_on_the_scale(tmp_path, text):
    (tmp_path / "a.md").write_text(f"{text}\n\n|Team|Budget|\n|-|-|\n|Alpha|125|", encoding="utf-8")
    assert "- Alpha, Budget: 125" in verifiable(tmp_path / "a.md")


@pytest.mark.parametrize("price", ["€14<sup>99</sup>", "$10<sup>50</sup>", "14<sup>99</sup> €", "$14<sup>.99</sup>"])
def test_raised_cents_are_not_verified_as_an_exponent(tmp_path, price):
    (tmp_path / "a.html").write_text(f"<p>It costs {price}.<p>It has 10<sup>12</sup> cells.", encoding="utf-8")
    assert verifiable(tmp_path / "a.html") == ["It has 10^12 cells."]


def test_text_that_a_style_adds_is_read():
    style = 'b:after {content: ",000"} b::before {content: attr(title)} p:after {content: "Tip"; display: none}'
    assert load_html(f'<style>{style}</style><p>It costs <b title="$">2</b>.').text == "It costs $2,000."


def test_the_chinese_escape_in_a_number_format_is_applied():
    assert shown_value(123456, '0!.0,"万"') == "12.3万"
