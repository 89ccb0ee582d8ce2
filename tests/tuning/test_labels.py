import json

import pandas as pd
import pytest

from workbench.cache.stores.labels import Pair
from workbench.errors import InputError
from workbench.tuning.labels import LoggedQuestion, read_labels

PAIRS = [Pair("Is it open, today?", "NA", True), Pair("如何退款", "怎么付款", False)]
CLEAN = 'a,b,same\n"Is it open, today?",NA,true\n如何退款,怎么付款,false\n'


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("x.csv", CLEAN, "utf-8"),
        ("x.csv", CLEAN.replace("\n", "\r\n"), "utf-8-sig"),
        ("x.csv", CLEAN, "gb18030"),
        ("x.txt", "a\tb\tsame\nIs it open, today?\tNA\t1.0\n如何退款\t怎么付款\t0", "utf-16"),
        (
            "x.csv",
            "My labels\n\nID;Question 1;Question 2;Is_Duplicate;\n"
            "1;Is it open, today?;NA;YES;\n;;;\n2;如何退款;怎么付款;No;\n",
            "utf-8",
        ),
        ("x.tsv", "问题1\t问题2\t是否相同\nIs it open, today?\tNA\t是\n如何退款\t怎么付款\t否\n", "utf-8"),
        ("x.jsonl", "\n\n".join(json.dumps({"q1": p.a, "q2": p.b, "label": int(p.same)}) for p in PAIRS), "utf-8"),
        ("x.json", json.dumps([pair._asdict() for pair in PAIRS], indent=1), "utf-8"),
    ],
)
def test_files_as_people_save_them(tmp_path, name, text, encoding):
    (tmp_path / name).write_bytes(text.encode(encoding))
    assert read_labels(tmp_path / name).pairs == PAIRS


def test_spreadsheets_frames_and_rows(tmp_path):
    frame = pd.DataFrame([pair[:3] for pair in PAIRS], columns=["sentence1", "sentence2", "label"])
    with pd.ExcelWriter(tmp_path / "x.xlsx") as book:
        pd.DataFrame({"About": ["Labels from May"]}).to_excel(book, sheet_name="notes")
        frame.to_excel(book, sheet_name="data", startrow=2, startcol=1)
    for source in (tmp_path / "x.xlsx", frame, [pair[:3] for pair in PAIRS], frame.to_dict("records")):
        assert read_labels(source).pairs == PAIRS


def test_logs_with_and_without_groups(tmp_path):
    (tmp_path / "log.tsv").write_text('utterance\tintent\n"Pro" plan?\tPlans\nPay by "card\tplans\n')
    assert read_labels(tmp_path / "log.tsv").log == [
        LoggedQuestion('"Pro" plan?', "plans"),
        LoggedQuestion('Pay by "card', "plans"),
    ]
    (tmp_path / "log.txt").write_text("Hello, is it open?\n\nWhen?\n")
    assert read_labels(tmp_path / "log.txt").log == [
        LoggedQuestion("Hello, is it open?", None),
        LoggedQuestion("When?", None),
    ]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("x.csv", "text,intent,category\nq,a,b\n", "intent and category could each be `group`; name them"),
        ("x.csv", "foo,bar\n1,2\n", "which of the columns foo, bar"),
        ("x.csv", "a,b,same\nq,r,1\nq,s,maybe\n", "line 3: 'maybe' is neither true nor false"),
        ("x.csv", "a,b,same\nq,r,-1\n", "line 2: '-1' is neither"),
        ("x.csv", "a,b,same\nq,,1\n", "line 2: `b` is empty"),
        ("x.csv", "text,group\nHello, you,greeting\n", "line 2: 3 cells under 2 columns"),
        ("x.csv", 'text,group\n"open,g\nnext,h\n', "line 2: a quotation mark"),
        ("x.csv", "a,b,same\n", "no rows"),
        ("x.csv", "", "is empty"),
        ("x.jsonl", '{"text": "q"}\n{oops\n', "line 2: not valid JSON"),
        ("x.xlsx", "a,b", "not a readable spreadsheet"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_labels(tmp_path / name)


def test_columns_can_be_named():
    rows = [{"frage": "q", "intent": "a", "category": "b"}]
    assert read_labels(rows, "text=Frage,group=category").log == [LoggedQuestion("q", "b")]
    with pytest.raises(InputError, match="has no column 'nope'"):
        read_labels(rows, {"text": "nope"})
