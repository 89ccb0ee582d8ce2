"""Text that its own document marks as obsolete, expired or amended. A scripted tool quotes the value."""

import pytest

from helpers import files
from workbench import Agent, Finding, recheck, tool
from workbench.text.sentences import occurrences

EXPRESS = "Express shipping costs 9 euros."
QUESTION = "How much does express shipping cost?"
CHINESE = "加急配送的费用是9元。"


def verdict_for(here, text, value=None, question=None, name="a.md"):
    """Ask an agent whose only tool quotes the first sentence that states the value."""
    is_chinese = "元" in text
    value = value or ("9元" if is_chinese else "9 euros")

    @tool()
    def quoting(case):
        (document,) = case.documents()
        return Finding(value, case.quote(document, *next(occurrences(value, document.text)), sentence=True))

    (here / name).write_text(text, encoding="utf-8")
    intent = {"name": "any", "when": {"patterns": ["."]}, "tools": ["quoting"]}
    agent = Agent(sources=name, tools=[quoting], intents=[intent])
    return agent.ask(question or ("加急配送的费用是多少？" if is_chinese else QUESTION))


@pytest.mark.parametrize(
    "text",
    [
        f"{EXPRESS}\n\nUpdate: this is now 12 euros.",
        f"{EXPRESS}\n\n**Update (March 2025):** it's €12 now.",
        f"{EXPRESS}\n\nEdit: we have since raised it to 12 euros.",
        f"{EXPRESS}\n\nCorrection: 12 euros.",
        f"{EXPRESS} Sorry, make that 12 euros.",
        f"{EXPRESS}\n\nThe price went up to 12 euros in March.",
        f"{EXPRESS}\n\nAs of 1 March 2025, the fee is 12 euros.",
        f"{EXPRESS}\n\nThis no longer applies.",
        f"{EXPRESS}\n\nIt is now free.",
        f"{EXPRESS}\n\nSince January we charge 12 euros.",
        f"{EXPRESS}\n\nNote that the price above is wrong.",
        f"{EXPRESS}\n\nOrders are packed in Ghent.\n\nUpdate: this is now 12 euros.",
        f"{EXPRESS}\n\nUpdate: fast delivery is now 12 euros.",
        f"# Rates\n\n{EXPRESS}\n\n## Update\n\nThis is now 12 euros.",
        f"# Rates\n\n{EXPRESS}\n\n## Returns\n\nAsk us.\n\n## News\n\nExpress shipping has been discontinued.",
        f"# Rates\n\n{EXPRESS}\n\n## Returns\n\nAsk us.\n\n## News\n\nAll prices have risen by 10%.",
        f"Note: express shipping now costs 12 euros.\n\n## Rates\n\n{EXPRESS}",
        f"{EXPRESS} Parcels are insured. Express shipping costs 12 euros.",
        f"{CHINESE}\n\n更新：现为12元。",
        f"{CHINESE}\n\n更正：应为12元。",
        f"{CHINESE}\n\n自2025年3月1日起，该费用调整为12元。",
        f"{CHINESE}\n\n## 退货\n\n七天内可退。\n\n## 公告\n\n加急配送已取消。",
        f"{CHINESE}\n\n注：以上價格已上調至12元。",
    ],
)
def test_an_amended_value_goes_to_review(here, text):
    verdict = verdict_for(here, text)
    assert verdict.status == "manual_review"
    assert "changes “9" in verdict.reason or "obsolete" in verdict.reason


@pytest.mark.parametrize(
    ("text", "value", "question"),
    [
        ("The manager is Ann Lee.\n\nUpdate: Bo Chen has taken over.", "Ann Lee", "Who is the manager?"),
        ("The manager is Ann Lee.\n\nThe manager is now Bo Chen.", "Ann Lee", "Who is the manager?"),
        ("Repairs are done in Leuven.\n\nThey have since moved to Porto.", "Leuven", "Where are repairs done?"),
        ("The firm was founded in 1962.\n\nCorrection: it was 1963.", "1962", "When was the firm founded?"),
        ("The deadline is 1 May 2030.\n\nIt has been extended to 1 June 2030.", "1 May 2030", "When is the deadline?"),
        ("馆长是李明。\n\n更新：现由王刚接任。", "李明", "馆长是谁？"),
    ],
)
def test_names_places_and_dates_are_amended_too(here, text, value, question):
    assert f"changes “{value}”" in verdict_for(here, text, value, question).reason


@pytest.mark.parametrize(
    "banner",
    [
        "OBSOLETE",
        "> **⚠️ OBSOLETE** – do not use.",
        "# [Archived] Shipping",
        "# Shipping (superseded)",
        "Status: deprecated",
        "Do not rely on this page, it is out of date.",
        "Superseded by the 2026 price list.",
        "This page is out of date.",
        "Warning: this document is no longer maintained.",
        "The information below is no longer accurate.",
        "These rates no longer apply.",
        "Kept for historical reference only.",
        "You are viewing an old version of this page.",
        "---\nstatus: obsolete\n---",
        "---\ndeprecated: true\n---",
        "【已作废】",
        "本文件已废止。",
        "注意：本页面内容已过时，仅供参考。",
        "本辦法已被新規定取代。",
    ],
)
def test_a_banner_reaches_the_whole_document(here, banner):
    body = EXPRESS if banner.isascii() or "OBSOLETE" in banner else CHINESE
    verdict = verdict_for(here, f"{banner}\n\n## Returns\n\nAsk us.\n\n## Rates\n\n{body}")
    assert verdict.status == "manual_review"
    assert "marks this text as obsolete" in verdict.reason


@pytest.mark.parametrize(
    "text",
    [
        f"These rates were valid until 31 December 2019.\n\n{EXPRESS}",
        f"{EXPRESS} Parcels are insured.\n\nPrices valid through Dec 31, 2019.",
        f"# Shipping\n\nValid from 2019-01-01 to 2019-12-31\n\n## Express\n\n{EXPRESS}",
        f"# Shipping\n\n## Express\n\n{EXPRESS}\n\n## Validity\n\nThis price list expired in December 2019.",
        f"# Shipping\n\n## Rates until 2019\n\n{EXPRESS}",
        f"The following shipping rates applied in 2019:\n\n- {EXPRESS}",
        f"---\nvalid_until: 2019-12-31\n---\n{EXPRESS}",
        "Express shipping costs 9 euros (valid until 31/12/2019).",
        "Until the end of 2019, express shipping costs 9 euros.",
        f"本价格表有效期至2019年12月31日。\n\n{CHINESE}",
        f"{CHINESE}\n\n有效期：2019年1月1日至2019年12月31日",
        f"{CHINESE}\n\n以上标准已于2019年底到期。",
    ],
)
def test_expired_text_goes_to_review_and_the_same_text_holds_until_then(here, text):
    assert "expired on 2019-12-31" in verdict_for(here, text).reason
    in_force = text.replace("2019-01", "2018-01").replace("2019年1月", "2018年1月").replace("2019", "2099")
    assert verdict_for(here, in_force, name="b.md").status == "verified"


def test_text_that_is_not_yet_in_force_goes_to_review(here):
    verdict = verdict_for(here, "From 1 January 2099, express shipping costs 9 euros.")
    assert "not in force before 2099-01-01" in verdict.reason


@pytest.mark.parametrize(
    "text",
    [
        f"{EXPRESS}\n\nUpdate: the canteen now opens at 8.",
        f"{EXPRESS} Standard shipping costs 4 euros.\n\nUpdate: standard shipping is now 5 euros.",
        f"{EXPRESS}\n\nStandard shipping costs 4 euros.\n\nUpdate: this is now 5 euros.",
        f"{EXPRESS}\n\nUpdate: it was raised from 7 euros to 9 euros.",
        f"{EXPRESS} It used to be 7 euros.",
        f"{EXPRESS} Prices may be changed at any time.",
        f"{EXPRESS} It now takes 2 days.",
        f"{EXPRESS} You can order now.",
        f"Last updated: 3 March 2025\n\n{EXPRESS}",
        f"Obsolete equipment is collected free of charge.\n\n{EXPRESS}",
        f"Expired cards are not accepted. If this offer is withdrawn, we will tell you.\n\n{EXPRESS}",
        f"This page replaces the 2019 edition, which is obsolete.\n\n{EXPRESS}",
        f"The summer discount was valid until 31 August 2019.\n\n{EXPRESS}",
        f"The old rates were valid until 2019.\n\n{EXPRESS}",
        f"# Rates\n\n## Current\n\n{EXPRESS}\n\n## Old rates\n\nOBSOLETE\n\nExpress shipping costs 7 euros.",
        f"Rates until 2019:\n\nExpress shipping cost 7 euros.\n\nRates from 2020:\n\n{EXPRESS}",
        "Until 2019 express shipping cost 7 euros, and it now costs 9 euros.",
        f"- Fax orders (discontinued)\n- {EXPRESS}",
        f"Valid from 1 January 2020.\n\n{EXPRESS}",
        f"{CHINESE}\n\n过期的优惠券不能使用。",
        f"{CHINESE}普通配送的费用是4元。\n\n更新：普通配送现为5元。",
        f"本办法自2020年1月1日起施行，原办法同时废止。\n\n{CHINESE}",
        f"夏季折扣有效期至2019年8月31日。\n\n{CHINESE}",
    ],
)
def test_a_notice_about_something_else_changes_nothing(here, text):
    verdict = verdict_for(here, text)
    assert verdict.status == "verified", verdict.reason


def test_expired_text_answers_questions_about_the_past_and_about_its_expiry(here):
    text = f"{EXPRESS} These rates are valid until 31 December 2019."
    assert verdict_for(here, text, question="What did express shipping cost in 2019?").answer == "9 euros"
    assert verdict_for(here, text, "31 December 2019", "When do the rates expire?").status == "verified"
    assert verdict_for(here, text, question="How much will I be charged for express?").status == "manual_review"


def test_a_status_in_a_table_is_about_its_own_row(here):
    table = "| Service | Price | Status |\n|---|---|---|\n| Express | 9 euros | {} |\n| Fax | 2 euros | {} |"
    assert verdict_for(here, table.format("active", "obsolete")).status == "verified"
    assert verdict_for(here, table.format("obsolete", "active"), name="b.md").status == "manual_review"


def test_a_saved_trace_keeps_its_notices(here):
    saved = verdict_for(here, f"OBSOLETE\n\n{EXPRESS}").save("trace.json")
    assert "obsolete" in recheck(saved).reason


def test_expired_text_does_not_contest_what_holds_now(here):
    files(here / "docs", a_md=f"{EXPRESS}\n\nValid until 31 December 2019.", b_md="Express shipping costs 12 euros.")
    find = {"use": "find", "args": {"pattern": r"(\d+ euros)"}}
    agent = Agent(sources="docs", intents=[{"name": "any", "when": {"patterns": ["."]}, "tools": [find]}])
    assert agent.ask(QUESTION).answer == "12 euros"


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("{}\n\nWe no longer rent bikes.", "manual_review"),
        ("{}\n\nWe stopped renting bikes in 2022.", "manual_review"),
        ("{}\n\nAsk us.\n\nSorry, we don't rent out bikes any more.", "manual_review"),
        ("{}\n\nThe shop has ceased offering bike rentals because of thefts.", "manual_review"),
        ("{}\n\nWe no longer rent boats.", "verified"),
        ("{}\n\nWe no longer rent electric bikes.", "verified"),
        ("{}\n\nWe no longer sell bikes.", "verified"),
        ("{}\n\nWe have not stopped renting bikes.", "verified"),
        ("{}\n\nIf we no longer rent bikes, we will tell you.", "verified"),
        ("# DRAFT - not approved\n\n{}", "manual_review"),
        ("**DRAFT**\n\n## Bikes\n\n{}", "manual_review"),
        ("# Price list (DRAFT)\n\n{}", "manual_review"),
        ("---\nstatus: draft\n---\n{}", "manual_review"),
        ("This document is a draft and has not been approved.\n\n{}", "manual_review"),
        ("# Draft beer and bikes\n\n{}", "verified"),
        ("## Draft\n\n{}", "verified"),
        ("---\ndraft: false\n---\n{}", "verified"),
        ("# Prices for the 2019 season\n\n{}", "manual_review"),
        ("# Prices for the 2099 season\n\n{}", "verified"),
        ("# Shop\n\n## Prices for 2019\n\nAsk us.\n\n## Bikes\n\n{}", "verified"),
    ],
)
def test_a_discontinued_subject_a_draft_and_a_past_season_go_to_review(here, text, status):
    text = text.format("A bike rental costs 9 euros.")
    assert verdict_for(here, text, question="How much does a bike rental cost?").status == status


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("{}\n\n自行车租赁服务已于2022年停止。", "manual_review"),
        ("{}\n\n本店不再出租自行车。", "manual_review"),
        ("{}\n\n自行车维修服务已于2022年停止。", "verified"),
        ("{}\n\n汽车租赁服务已于2022年停止。", "verified"),
        ("# 价格表（征求意见稿）\n\n{}", "manual_review"),
        ("# 2019年价格表\n\n{}", "manual_review"),
    ],
)
def test_a_discontinued_subject_and_a_draft_in_chinese_go_to_review(here, text, status):
    text = text.format("自行车租金是9元。")
    assert verdict_for(here, text, question="自行车租金是多少？").status == status


def test_an_exhibit_that_is_no_longer_in_effect_does_not_change_the_effective_date(here):
    text = "The effective date is 3 May 2020.\n\nAsk us.\n\nExhibit A [Omitted: Agreement no longer in effect]"
    assert verdict_for(here, text, "3 May 2020", "What is the effective date?").status == "verified"
