import os
import threading
from pathlib import Path

import pytest

from helpers import files
from workbench import Agent
from workbench.errors import InputError
from workbench.models.embedder import Embedders
from workbench.retrieval import loading


def names(passages):
    return [Path(passage.source).name for passage in passages]


def test_a_rule_comes_back_under_its_condition(handbook):
    assert handbook.search("Will a courier collect my parcel?", 1)[0].text.startswith("VIP only > Collection\n")


def test_meaning_finds_what_words_miss_in_both_languages(handbook):
    found = handbook.search("bill by e-mail", 1)[0]
    assert names([found]) == ["发票.md"]
    assert "bm25" not in found.ranks
    assert names(handbook.search("怎么开发票", 1)) == ["发票.md"]
    assert "shipping" in names(handbook.search("快递运费是多少", 3))[0] + names(handbook.search("快递运费是多少", 3))[1]


def test_a_mention_leads_to_the_second_hop(handbook):
    found = handbook.search("In which city is the maker of the Aurora kettle based?", 3)
    hop = found[names(found).index("brindlewick.md")]
    assert "Aurora" not in hop.text
    assert hop is found[1] or hop.via.title == "Aurora kettle"


def test_filters_come_before_ranking(here):
    crowd = {f"n{at}_md": f"---\npermission: hr\n---\nThe bonus is {at} euros." for at in range(70)}
    docs = files(here / "docs", open_md="---\ndate: 2026-01-05\n---\n# Gifts\n\nThere is a gift in December.", **crowd)
    agent = Agent(sources=docs, groups={"hr": ["ann"]})
    assert len(agent.search("bonus", user="ann")) == 5
    for user in (None, "bo", "hr"):
        assert names(agent.search("bonus", user=user)) == ["open.md"]
    for only in ({"title": "gift"}, {"after": "2026-01-05"}, {"source": "docs/open.md"}):
        assert names(agent.search("bonus", user="ann", **only)) == ["open.md"]
    assert agent.search("bonus", before="2026-01-04") == []
    with pytest.raises(InputError, match="the filters are"):
        agent.search("bonus", usr="ann")


def test_a_declared_permission_holds_through_other_paths_and_later_additions(here):
    docs = files(here / "docs", open_md="The door opens at nine.")
    files(docs / "hr", pay_md="---\npermission: public\n---\nThe bonus is 9 euros.")
    (docs / "link.md").symlink_to(docs / "hr" / "pay.md")
    agent = Agent(sources=[docs, {"path": docs / "hr", "permission": "ann"}])
    agent.add_sources([docs / "hr", docs / "hr" / "pay.md"], authority=2)
    assert names(agent.search("bonus", user="bo")) == ["open.md"]
    assert "pay.md" in names(agent.search("bonus", user="ann"))


def test_only_what_changed_is_read_and_embedded_again(here, monkeypatch):
    docs = files(
        here / "docs", a_md="## Tea\n\nTea costs 2.\n\n## Soup\n\nSoup costs 5.", b_md="Cake costs 3.", c_md="Pie."
    )
    Agent(sources=docs).search("tea")
    read, embedded, (read_file, read_as) = [], [], (loading.read_file, Embedders.read_as)
    monkeypatch.setattr(loading, "read_file", lambda path: read.append(path.name) or read_file(path))
    monkeypatch.setattr(Embedders, "read_as", lambda *given: embedded.extend(given[2]) or read_as(*given))
    agent = Agent(sources=docs)
    before = (docs / "a.md").stat()
    files(docs, a_md="## Tea\n\nTea costs 2.\n\n## Soup\n\nSoup costs 6.")
    os.utime(docs / "a.md", ns=(before.st_atime_ns, before.st_mtime_ns))
    (docs / "c.md").unlink()
    found = agent.search("soup")
    assert (read, found[0].text, "c.md" in names(found)) == (["a.md"], "## Soup\n\nSoup costs 6.", False)
    assert [text for text in embedded if text != "soup"] == ["Tea. Soup. ## Soup\n\nSoup costs 6."]


def test_a_slow_or_failing_source_drops_out_and_is_noted(here):
    docs, release = (
        files(here / "docs", a_md="Tea costs 2 euros.", b_md="Cake.", bad_pdf="junk", old_doc="x"),
        threading.Event(),
    )
    retrievers = {"slow": lambda _: release.wait(), "broken": lambda _: 1 / 0, "own": lambda _: ["b.md"]}
    agent = Agent(sources=docs, retrievers=retrievers, timeout=0.3)
    verdict = agent.ask("How much does tea cost?")
    assert "own" in agent.search("tea", source="b.md")[0].ranks
    release.set()
    assert verdict.answer == "2 euros", verdict.notes
    for part in (
        "slow: left out of the search: no answer within 0.3 s",
        "broken: left out of the search",
        "bad.pdf is not",
        "old.doc is of",
    ):
        assert part in " ".join(verdict.notes)
    search = next(span for span in verdict.trace.walk() if span.name == "search")
    assert search.attributes["output"][0] == {"source": "a.md", "found_by": ["bm25", "vectors", "reranker"]}


def test_a_named_source_that_cannot_be_used_is_an_error(here):
    files(here, bad_pdf="junk")
    for source, cause in (("gone.md", "no file or folder"), ("bad.pdf", "not a readable PDF"), (7, "a source is")):
        with pytest.raises(InputError, match=cause):
            Agent(sources=source)


def test_a_file_whose_permission_is_unclear_is_named_only_to_the_owner(here):
    agent = Agent(sources=files(here / "docs", a_md="Tea.", layoff_md="---\npermission: hr\ntitle: a: b\n---\nText."))
    assert "layoff.md" in agent.contents().notes()[0]
    (note,) = agent.ask("Is it?", user="bo").notes
    assert "left out" in note
    assert "layoff" not in note


def test_a_stored_page_keeps_its_tables_and_is_read_again_when_its_style_sheet_changes(here):
    page = "<link rel=stylesheet href=a.css><p class=old>Free.</p><table><tr><th>Item<th>Price<tr><td>Tea<td>2</table>"
    docs = files(here / "docs", a_html=page, a_css="")
    first, stored = (Agent(sources=docs).contents().documents[0] for _ in range(2))
    assert (stored.blocks, stored.grids[0].cells) == (first.blocks, first.grids[0].cells)
    assert stored.text[slice(*stored.grids[0].spans[1, 1])] == "- Tea, Price: 2"
    running = Agent(sources=docs)
    version = running.contents().version()
    files(docs, a_css=".old { display: none }")
    for agent in (Agent(sources=docs), running):
        assert agent.contents().documents[0].text == "- Tea, Price: 2"
    assert running.contents().version() != version
