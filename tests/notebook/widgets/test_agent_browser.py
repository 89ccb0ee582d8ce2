import re

from playwright.sync_api import expect

from helpers import files, pdf_of
from workbench import Agent

HOSTILE = "<img src=x onerror=alert(1)>"


def test_the_agents_tour(lab):
    lab.open("notebooks/agent.ipynb")
    lab.run("%load_ext workbench")
    expect(lab.run("Where are repairs")).to_contain_text("Verified")
    expect(lab.run("纸质发票")).to_contain_text("8元")
    expect(lab.run("express shipping")).to_contain_text("12 euros")
    conflict = lab.run("How long is the warranty")
    expect(conflict).to_contain_text("For review")
    left, right = (conflict.get_by_text(value, exact=True).first.bounding_box() for value in ("12 months", "24 months"))
    assert left["y"] == right["y"]
    lab.shoot("agent-verdicts")
    expect(lab.run("--authority 1")).to_contain_text("Verified")

    trace = lab.run("In which year").locator(".wb-trace")
    expect(trace.locator(".wb-branches .wb-node")).to_have_text(["Aurora kettle", "Brindlewick Metalworks", "1962"])
    expect(trace.locator("mark")).to_contain_text("founded in 1962")
    trace.get_by_role("button", name="Brindlewick").click()
    expect(trace.locator("mark")).to_have_text("It is manufactured by Brindlewick Metalworks.")
    lab.shoot("hop-trace", trace)
    trace.get_by_role("button", name="bm25").first.click()
    expect(trace.locator(".wb-detail")).to_contain_text("sections")
    trace.get_by_label("The right answer").fill("1963")
    trace.get_by_role("button", name="Overturn").click()
    expect(trace).to_contain_text("1 of 1 reviewed verdicts were overturned")
    broken = lab.run("Ember grill").locator(".wb-trace")
    expect(broken.locator(".wb-broken").first).to_have_text(re.compile("owner✗ not found"))
    lab.shoot("hop-trace-broken", broken)
    expect(lab.run("def capacity")).to_contain_text("the quote is not in aurora-kettle.md")

    tuner = lab.run("%agent tune").locator(".wb-agent-tuner")
    expect(tuner.locator(".wb-drawn")).to_have_count(1)
    lab.shoot("agent-tuner", tuner)
    reviews = tuner.locator(".wb-value").nth(2)
    before = reviews.inner_text()
    tuner.get_by_label("Passages read").fill("3")
    tuner.get_by_label("Threshold", exact=True).fill("0.99")
    expect(reviews).not_to_have_text(before)
    tuner.get_by_role("button", name="Export").click()
    expect(tuner).to_contain_text("Wrote agent.yaml")
    exported = lab.folder / "notebooks/agent.yaml"
    assert re.search(r"threshold: 0.99\n.*passages: 3\n", exported.read_text(), re.DOTALL)
    first_export = exported.read_text()
    with Agent.from_yaml(exported, folder=lab.folder / "production") as production:
        assert "tools=[capacity]" in production.ask("What is the kettle's capacity?").reason
        assert [review.state for review in production.settings.reviews] == ["overturned"]

    lab.run("%agent load")
    expect(lab.run("Which law governs")).to_contain_text("New York")
    expect(lab.run("违约金")).to_contain_text("未超过 30%")
    expect(lab.run("%agent stats")).to_contain_text("100% (1 of 1)")
    lab.shoot("agent-pack")
    exported.unlink()
    tuner.get_by_role("button", name="Export").click()
    expect(tuner).to_contain_text("now has other rules or sources")
    assert exported.read_text() == first_export
    lab.command("apputils:change-theme", theme="JupyterLab Dark")
    lab.page.set_viewport_size({"width": 640, "height": 1250})
    expect(lab.page.locator("#jupyterlab-splash")).to_have_count(0)
    expect(lab.page.locator("body")).to_have_attribute("data-jp-theme-light", "false")
    lab.shoot("hop-trace-dark-narrow", trace)
    lab.shoot("agent-tuner-dark-narrow", tuner)


def test_a_pdf_page_is_drawn_with_its_box_and_text_stays_text(lab, here):
    clause = ["Section 9. Law", f"This Agreement {HOSTILE} is governed by", "the laws of the State of Ohio."]
    file = pdf_of(lab.folder / "deal.pdf", ["Cover"], ["Filler."] * 14 + ["", *clause])
    lab.write(
        "pdf.ipynb",
        "%load_ext workbench\n%agent load extensions/contracts\n%agent sources deal.pdf",
        "%agent Which law governs this contract?\n%agent trace",
        "from workbench.notebook import live_cache\nfound = live_cache().ask('Hi', str.upper)\n%agent trace found",
    )
    lab.open("pdf.ipynb")
    lab.run("%load_ext")
    output = lab.run("Which law")
    page, boxes = output.locator(".wb-page img"), output.locator(".wb-box")
    expect(page).to_have_attribute("alt", "Page 2")
    page.evaluate("picture => picture.decode()")
    assert output.locator("img").count() == 1
    expect(output.locator("mark")).to_contain_text(HOSTILE)
    wanted = Agent(lab.folder / "extensions/contracts", file).ask("Which law governs?").evidence[0].boxes[-1]
    whole, drawn = page.bounding_box(), boxes.last.bounding_box()
    assert abs((drawn["y"] - whole["y"]) / whole["height"] * 700 - wanted.top) < 2
    assert abs(drawn["width"] / whole["width"] * 700 - (wanted.right - wanted.left)) < 2
    lab.shoot("hop-trace-pdf", output)
    expect(lab.run("live_cache").locator(".wb-trace")).to_contain_text("To the first token")


PRICES = """%load_ext workbench
from workbench import Finding, tool

@tool(keywords=["price"])
def price(case):
    return Finding("3 euros", case.cite("menu.md", "Tea costs 3 euros."))

%agent sources menu.md
"""


def test_every_view_of_a_verdict_shows_its_review(lab):
    files(lab.folder, menu_md="Tea costs 3 euros.")
    lab.write(
        "review.ipynb",
        PRICES,
        "%agent -o first What is the price of tea?\n%agent trace",
        "%agent trace first",
        "%agent Tea price?",
        "labels = [{'question': 'Price of tea?', 'answer': '4 euros'}]\n%agent tune labels",
        "%agent trace 1 --save saved.json\n%agent trace saved.json",
    )
    lab.open("review.ipynb")
    lab.run("%load_ext")
    trace = lab.run("What is the price").locator(".wb-trace")
    withdraw = trace.get_by_role("button", name="Withdraw review")
    expect(trace.locator(".wb-badge")).to_have_text("✓ Verified")
    expect(trace).to_contain_text("supported")
    expect(withdraw).to_be_hidden()
    trace.get_by_role("button", name="Accept").click()
    expect(trace.locator(".wb-badge")).to_have_text("✓ Verified and accepted")

    typed = f"4 euros, added {HOSTILE}"  # "dd" would delete the cell if the notebook took the keys
    trace.get_by_label("The right answer").click()
    lab.page.keyboard.type(typed)
    lab.page.keyboard.press("Shift+Tab")
    lab.page.keyboard.press("Shift+Tab")
    lab.page.keyboard.press("Enter")
    expect(trace.get_by_role("status")).to_contain_text("Saved as an overturn")
    expect(trace.locator(".wb-badge")).to_have_text("✗ Overturned")
    expect(trace).to_contain_text(f"whose answer is: {typed}")
    expect(trace).not_to_contain_text("supported")
    assert trace.locator("img").count() == 0

    reopened = lab.run("%agent trace first").locator(".wb-trace")
    expect(reopened.locator(".wb-badge")).to_have_text("✗ Overturned")
    reopened.get_by_role("button", name="Accept").click()
    expect(reopened.get_by_role("status")).to_contain_text("stays overturned")
    expect(reopened).to_contain_text(typed)
    expect(lab.run("Tea price?")).to_contain_text("✗ Overturned")
    lab.shoot("agent-review")
    tuner = lab.run("%agent tune").locator(".wb-agent-tuner")
    expect(tuner.locator(".wb-value")).to_have_text(["0", "0", "1"])
    expect(tuner).to_contain_text("Overturned: a reviewer overturned this answer")
    expect(lab.run("saved.json").locator(".wb-badge")).to_have_text("✗ Overturned")

    withdraw.click()
    expect(trace.locator(".wb-badge")).to_have_text("✓ Verified")
    expect(lab.run("Tea price?")).to_contain_text("✓ Verified")
    tuner.get_by_label("Threshold", exact=True).press("ArrowRight")
    expect(tuner.locator(".wb-value")).to_have_text(["0", "1", "0"])
    tuner.get_by_role("button", name="Export").click()
    expect(tuner).to_contain_text("Agent.from_yaml('agent.yaml', tools=[price])")
    lab.shoot("agent-review-tuner", tuner)
