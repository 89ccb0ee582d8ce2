"""A restriction is applied or its document is withheld. It is never silently public, and nothing is silently lost."""

import os
import zipfile

import docx
import pytest
from openpyxl import Workbook
from openpyxl.styles import Font
from reportlab.platypus import SimpleDocTemplate, Table

from helpers import files
from workbench import Agent
from workbench.config.agent import SourceSettings
from workbench.retrieval.corpus import Corpus
from workbench.retrieval.permissions import may_read

SECRET = "The director earns 90000 euros."


def contents_of(folder):
    return Corpus().contents([SourceSettings(path=str(folder))], {})


def text_for(contents, *names):
    return " ".join(one.text for one in contents.documents if may_read(one.permission, frozenset(names)))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a_csv", f"Exported on,2027-01-04,\ntitle,text,permission\nPay,{SECRET},hr\n"),
        ("a_csv", f"Exported by,Ann,\ntitle,text,permission\nPay,{SECRET},hr\nTea,Free,\nSoup,Free,\n"),
        ("a_csv", f"Report,Staff,Final\ntitle,text,permission\nPay,{SECRET},hr\n"),
        ("a_csv", f"Exported on,2027-01-04\npermission,text\nhr,{SECRET}\n"),
        ("a_csv", f"Pay, 2027\ntitle;text;Permissions\nPay;{SECRET};hr\n"),
        ("a_csv", f"title,text,readers\nTea,Free,7\nPay,{SECRET},hr\n"),
        ("a_tsv", f"导出时间\t2027年1月4日\t\n标题\t内容\t权限\n工资\t{SECRET}\thr\n"),
        ("a_jsonl", f'{{"text": "Tea."}}\n{{"text": "{SECRET}", "permission": ["hr"]}}'),
        ("a_json", f'{{"permission": "hr", "pay": "{SECRET}", "rows": [{{"text": "{SECRET}"}}]}}'),
        ("a_json", f'{{"rows": [{{"text": "{SECRET}", "Permission": "hr"}}]}}'),
        ("a_html", f"<meta name=permission content=hr><meta name=permission content=public><p>{SECRET}"),
        ("a_html", f"<meta property=permission content=hr><p>{SECRET}"),
        ("a_rst", f".. meta::\n   :permission: hr\n\n{SECRET}"),
        ("a_md", f"---\npermission: hr\n---\n<b>{SECRET}</b>"),
    ],
)
def test_a_permission_holds_wherever_a_format_can_state_it(tmp_path, name, text):
    contents = contents_of(files(tmp_path, **{name: text}))
    assert SECRET in text_for(contents, "hr"), contents.notes()
    assert "90000" not in text_for(contents, "bo")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *(
            ("a_md", f"---\n{front_matter}\n---\n{SECRET}")
            for front_matter in (
                *("permision: hr", "Premissions: [hr]", "allowed_groups: hr", "read-permission: hr", "访问权限: 人事"),
                *("meta:\n  permission: hr", "rules:\n  - access:\n      acl: hr", "permission:\n  read: hr"),
                *("visibility: private", "confidential: true", "permission:", "title: Pay\n# permission: hr"),
                "permission: hr\npermission: public",
            )
        ),
        ("a_md", f"# Pay\n\n---\npermissions: hr\n---\n{SECRET}"),
        ("a_md", f"<!-- Permissions: hr -->\n{SECRET}"),
        ("a_md", f"```\n---\npermission: hr\n---\n{SECRET}\n```"),
        ("a_md", f"# Pay\n\n**Permissions:** HR only\n\n{SECRET}"),
        ("a_md", f"# 工资\n\n权限：仅人事部\n\n{SECRET}"),
        ("a_txt", f"Title: Pay\nPermissions: hr\n\n{SECRET}"),
        ("a_rst", f"Pay\n===\n\n:permission: hr\n\n{SECRET}"),
        ("a_html", f"<meta name=permision content=hr><p>{SECRET}"),
        ("a_html", f"<!-- permission: hr --><p>{SECRET}"),
        *(
            ("a_csv", f"title,text,{column}\nPay,{SECRET},hr\n")
            for column in ("who_can_see", "Who may view this?", "仅限", "可见部门", "audience")
        ),
        ("a_md", "|Role|Pay|permission|\n|-|-|-|\n|Director|90000|hr|"),
        ("a_md", "|Permission|Description|\n|-|-|\n|hr|90000|"),
        ("a_md", "|Role|Director|Cook|\n|-|-|-|\n|Pay|90000|300|\n|Permission|hr||"),
        ("a_html", "<table><tr><td>Pay<td>权限<tr><td>1<td rowspan=2>hr<tr><td>90000</table>"),
        ("a_html", "<table><tr><th>Role<th>Pay<th hidden>permission<tr><td>Boss<td>90000<td hidden>hr</table>"),
        ("a_html", "<table><tr><th>Pay<th><b>permission</b><tr><td><table><tr><td>90000</table><td>hr</table>"),
        ("a_txt", "Role      Pay     Note   Permission\nDirector  90000          hr\n"),
        (
            "a_rst",
            "==== ===== ===\nRole Pay   acl\n==== ===== ===\nBoss 90000 hr\n==== ===== ===\n",
        ),
        ("a_csv", f"title,text,permision\nPay,{SECRET},hr\n"),
        ("a_csv", f"title,text,Permission (groups)\nPay,{SECRET},hr\n"),
        ("a_csv", f"title,text,access\nPay,{SECRET},hr\nTea,Free,public\n"),
        ("a_csv", f"title,text,note,permission\nPay,{SECRET},hr\n"),
        ("a_csv", f"Permission: hr\ntitle,text\nPay,{SECRET}\n"),
        ("a_csv", f"Permission,hr,\ntitle,text,year\nPay,{SECRET},2027\n"),
        ("a_csv", "a,b,c\n" + "Tea,Free,x\n" * 40 + f"title,text,permission\nPay,{SECRET},hr\n"),
        ("a_jsonl", f'{{"text": "{SECRET}", "metadata": {{"permission": "hr"}}}}'),
        ("a_jsonl", f'{{"text": "{SECRET}", "permission": {{"read": "hr"}}}}'),
        ("a_json", f'{{"pay": {{"text": "{SECRET}", "permission": "hr"}}}}'),
        ("a_json", f'[[{{"text": "{SECRET}", "permission": "hr"}}]]'),
    ],
)
def test_a_restriction_that_cannot_be_applied_withholds_and_tells_only_the_owner(tmp_path, name, text):
    contents = contents_of(files(tmp_path, **{name: text}))
    assert "90000" not in text_for(contents, "bo") + text_for(contents, "hr")
    assert name.replace("_", ".") in contents.notes()[0]
    (note,) = contents.notes(frozenset(["bo"]))
    assert "left out" in note
    assert name.replace("_", ".") not in note


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a_md", "# Scanner app\n\nPermissions: camera\n\nIt costs 3 euros."),
        ("a_md", "# Scanner app\n\n- **Permissions:** camera, location\n\nIt costs 3 euros."),
        ("a_md", "# 扫描应用\n\n权限：相机\n\nIt costs 3 euros."),
        ("a_md", "# Build\n\n```yaml\npermissions:\n  contents: read\n```\n\nIt costs 3 euros."),
        ("a_md", "---\npermalink: /a\nheaders: [a]\nvisibility: public\n---\nIt costs 3 euros."),
        ("a_txt", "Permission is hereby granted: anyone may copy it. It costs 3 euros."),
        ("a_html", '<meta http-equiv=Permissions-Policy content="camera=()"><p>It costs 3 euros.'),
        ("a_csv", 'paper,readers,price\nHerald,"12,000",3 euros\nPost,n/a,2 euros\n'),
        ("a_csv", "site,planning permission,access,fee\nMill,granted,by road,3 euros\n"),
        ("a_json", '{"access": "by road", "roles": ["cook"], "fee": "3 euros"}'),
        ("a_md", "|Permission|Why we need it|\n|-|-|\n|Camera|To scan|\n|Wallet|To pay 3 euros|"),
        ("a_md", "|权限|用途|\n|-|-|\n|相机权限|扫码|\n|位置信息|3 euros|"),
        ("a_md", "|Plan|Permissions|Fee|\n|-|-|-|\n|Basic|Read only|3 euros|\n|Pro|Read, write|9 euros|"),
        ("a_md", "---\naudience: developers\n---\nIt costs 3 euros."),
        ("a_csv", "show,audience,fee\nPuppets,Children,3 euros\n"),
        ("a_txt", "CONFIDENTIAL: Draft 2\n\nIt costs 3 euros."),
        ("a_csv", "term,meaning\nPermission,A right to read\nFee,3 euros\n"),
    ],
)
def test_ordinary_uses_of_the_same_words_restrict_nothing(tmp_path, name, text):
    contents = contents_of(files(tmp_path, **{name: text}))
    assert "3 euros" in text_for(contents), contents.notes()


def test_a_table_inside_a_document_keeps_only_its_open_rows(tmp_path):
    rows = [("Role", "Pay", "permission"), ("Director", "90000 euros", "hr"), ("Cook", "300 euros", "")]
    file = docx.Document()
    nested = docx.Document()
    for table in (file.add_table(3, 3), nested.add_table(1, 2).cell(0, 1).add_table(3, 3)):
        for row, texts in zip(table.rows, rows, strict=True):
            for cell, text in zip(row.cells, texts, strict=True):
                cell.text = text
    file.save(tmp_path / "a.docx")
    nested.save(tmp_path / "nested.docx")
    SimpleDocTemplate(str(tmp_path / "b.pdf")).build([Table(rows, style=[("GRID", (0, 0), (-1, -1), 1, "black")])])
    html = "<table>" + "".join("<tr><td>" + "<td>".join(row) for row in rows)
    contents = contents_of(files(tmp_path, c_html=html))
    assert [document.text for document in contents.documents] == ["- Cook, Pay: 300 euros"] * 3
    assert len(contents.notes()) == 4


def test_a_workbook_permission_holds_when_hidden_struck_merged_or_not_computed(tmp_path):
    book = Workbook()
    sheet = book.active
    for row in (["Exported on", "2027-01-04"], ["title", "text", "permission"], ["Tea", "Tea is free."]):
        sheet.append(row)
    for title, permission in (("A", "hr"), ("B", None), ("C", "hr"), ("D", "=C4")):
        sheet.append([title, f"{title} earns 90000 euros.", permission])
    sheet.merge_cells("C4:C5")
    sheet["C6"].font = Font(strike=True)
    sheet.column_dimensions["C"].hidden = True
    book.save(tmp_path / "a.xlsx")
    contents = contents_of(tmp_path)
    assert text_for(contents, "bo") == "Tea is free."
    assert [one.title for one in contents.documents if one.permission == ({"hr"},)] == ["A", "B", "C"]
    assert "formula whose result was not saved" in contents.notes()[-1]


def test_an_office_file_states_its_permission_in_a_custom_property(tmp_path):
    file = docx.Document()
    file.add_paragraph(SECRET)
    file.save(tmp_path / "a.docx")
    with zipfile.ZipFile(tmp_path / "a.docx", "a") as archive:
        archive.writestr("docProps/custom.xml", '<P><property name="Permission"><text>hr</text></property></P>')
    contents = contents_of(tmp_path)
    assert (text_for(contents, "hr"), text_for(contents, "bo")) == (SECRET, "")


def test_every_file_of_a_folder_is_read_or_named(tmp_path):
    docs = files(tmp_path / "docs", a_json='{"tea": 2}', b_yaml="a: 1")
    for name in ("Apache-2.0", "GPL-3", "LICENSE.MIT", "README.Debian"):
        (docs / name).write_text("Anyone may copy it.")
    for name in ("photo.JPG", "program"):
        (docs / name).write_bytes(b"\x7fELF\0\0\1")
    (docs / "id_rsa").write_text("-----BEGIN OPENSSH PRIVATE KEY-----\nabc")
    (docs / "elsewhere").symlink_to(files(tmp_path / "other", c_md="Cake."))
    os.mkfifo(docs / "pipe.txt")
    contents = contents_of(docs)
    read = ["Apache-2.0", "GPL-3", "LICENSE.MIT", "README.Debian", "a.json"]
    assert [document.name for document in contents.documents] == read
    notes = " ".join(contents.notes(frozenset()))
    assert [path.name for path in docs.iterdir() if (path.name in notes) == (path.name in read)] == []


def test_another_user_gets_no_answer_from_a_restricted_row_and_no_name_of_a_restricted_file(here):
    rows = f"Exported on,2027-01-04,\ntitle,text,permission\nPay,{SECRET},ann\nTea,Tea is free.,\n"
    files(here / "docs" / "hr", layoffs_png="")
    agent = Agent(sources=[files(here / "docs", a_csv=rows), {"path": "docs/hr", "permission": "ann"}])
    assert agent.ask("How much does the director earn?", user="ann").answer == "90000 euros"
    verdict = agent.ask("How much does the director earn?", user="bo")
    assert verdict.status != "verified"
    assert "90000" not in str([evidence.quote for evidence in verdict.evidence])
    assert "layoffs" not in str(verdict.notes)
