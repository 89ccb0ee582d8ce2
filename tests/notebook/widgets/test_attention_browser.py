from playwright.sync_api import expect

from helpers import SMALL_MODEL
from workbench.config.loading import read_config

LONG = f"""from workbench import AttentionLab, Bias
from workbench.notebook import AttentionView
triples = [(f"城市{{number}}", "邻居", f"城市{{number + 1}}") for number in range(44)]
triples.append(("城市0", "owner", "<img src=x onerror=alert(1)>"))
looked = AttentionLab("{SMALL_MODEL}").look("城市0的邻居是谁？", triples, bias=Bias("hop_decay"), answer="城市1")
view = AttentionView(looked)
view"""


def test_the_labs_tour(lab):
    data = lab.folder / "data" / "chains.jsonl"
    data.write_text("\n".join(data.read_text().splitlines()[:42]))  # a third of the examples, in half the time
    lab.open("notebooks/attention.ipynb")
    expect(lab.run("PRESETS")).to_contain_text("30 layers of 9 heads")
    expect(lab.run("%attention ask")).to_contain_text("no bias")
    compared = lab.run("%attention compare")
    expect(compared.locator("tr")).to_have_count(9)
    expect(compared.locator(".wb-drawn")).to_have_count(1)
    lab.shoot("attention-compare", compared)

    widget = lab.run("%attention map").locator(".wb-attention")
    before, after = (widget.locator(".wb-pass .wb-reading").nth(index) for index in (0, 1))
    expect(widget).to_contain_text("With the bias, it answers “Tariq Garnett”")
    expect(widget.locator(".wb-strong").last).to_contain_text("mayor")
    lab.shoot("attention-map", widget)
    widget.get_by_label("Show").select_option("difference")
    widget.get_by_label("View").select_option("entities")
    expect(widget.locator(".wb-down")).to_contain_text("answer position")
    widget.get_by_label("Strength").fill("0.3")
    expect(widget.locator("output")).to_have_text("0.30")
    widget.get_by_label("bias on in this head").click()
    expect(widget.locator(".wb-head", has_text="×")).to_have_count(1)
    lab.shoot("attention-entities", widget)
    widget.get_by_label("Strength").fill("0")
    expect(after).to_have_text(before.inner_text())
    widget.get_by_label("Strength").fill("1")
    expect(widget).to_contain_text("With the bias, it answers “Tariq Garnett”")

    prose = lab.run("is a chemist")
    expect(prose.locator("b")).to_have_text("Porto")
    expect(prose).to_contain_text("not in the text")
    lab.run("%attention export")
    assert len(read_config(lab.folder / "notebooks/bias.yaml").attention.bias.off) == 1
    expect(lab.run("%%semcache")).to_contain_text("Hana Iverson")


def test_a_long_chinese_prompt_is_readable_and_only_what_is_shown_is_sent(lab):
    lab.write("long.ipynb", LONG, "print(len(looked.prompt.ids) >= 1024, len(view.frame['picture']) <= 256**2)")
    lab.open("long.ipynb")
    widget = lab.run("AttentionView").locator(".wb-attention")
    expect(widget.locator(".wb-text")).to_contain_text("城市43的邻居是城市44。")
    assert widget.locator("img").count() == 0
    widget.get_by_label("Layer").select_option("3")
    widget.get_by_label("Head", exact=True).select_option("2")
    expect(widget).to_have_attribute("data-shown", "3 2 after tokens")
    expect(lab.run("print(")).to_contain_text("True True")
    widget.locator("canvas").click(position={"x": 200, "y": 200})
    expect(widget.locator(".wb-across span")).to_have_count(40)
    assert "\ufffd" not in widget.inner_text()
    lab.command("apputils:change-theme", theme="JupyterLab Dark")
    expect(lab.page.locator("body")).to_have_attribute("data-jp-theme-light", "false")
    lab.page.set_viewport_size({"width": 700, "height": 1900})
    expect(lab.page.locator("#jupyterlab-splash")).to_have_count(0)
    lab.shoot("attention-dark-narrow", widget)

    lab.type_and_run("%load_ext workbench\npets = [('Ann', 'pet', 'Rex')]\n%attention graph pets\n%attention bias edge")
    older = lab.type_and_run("%attention map --answer Rex What is Ann's pet?").locator(".wb-attention")
    lab.type_and_run("%attention bias hop_decay strength=3")
    older.get_by_label("Strength").press("ArrowLeft")
    expect(older.locator(".wb-status")).to_contain_text("shows an earlier bias")
    expect(lab.type_and_run("%attention bias decay=0.5")).to_contain_text("hop_decay at strength 3")
