import json
import re

import nbformat
from nbconvert import HTMLExporter
from playwright.sync_api import expect

from helpers import python
from workbench.cache.stores.labels import LabelBook
from workbench.config.loading import read_config
from workbench.notebook.cache_location import folder_for

MOVE = """(slider, moves) => { for (let move = 0; move < moves; move++) {
    slider.value = move % slider.max;
    for (const kind of ["input", "change"]) slider.dispatchEvent(new Event(kind));
} }"""


def press(tuner, name):
    tuner.get_by_role("button", name=name).click()


def open_tab(tuner, name):
    tuner.get_by_role("tab", name=name).click()


def test_the_main_job_from_the_tour_to_production(lab):
    lab.open()
    lab.run("%load_ext workbench")
    first = lab.run("How tall is Mount Everest?")
    expect(first).to_contain_text("Miss")
    expect(first).to_contain_text("cache is in .semcache/tour")
    reworded = lab.run("What is the height of Mount Everest?")
    expect(reworded).to_contain_text(re.compile("Hit · .*matched “How tall is Mount Everest"))
    assert reworded.locator("p").first.inner_text() == first.locator("p").first.inner_text()
    expect(lab.run("in 1900?")).to_contain_text("Miss · a number differs")
    expect(lab.run("%semcache explain")).to_contain_text("✗ Same key details?")
    lab.shoot("asking")
    lab.run("def help_desk")
    lab.run("如何重置密码")
    expect(lab.run("请问怎么重置")).to_contain_text("Hit")
    lab.run("def courier")
    expect(lab.run("Where is order 48213")).to_contain_text("in Leeds")
    expect(lab.run("Where's order 48213")).to_contain_text("Hit")
    lab.run("in York")
    moved = lab.run("order #48213")
    expect(moved).to_contain_text(re.compile("in York.*Miss · .*changed", re.DOTALL))
    moved.get_by_text("Details").click()
    expect(moved.get_by_text("%semcache explain")).to_be_visible()
    lab.shoot("freshness")

    tuner = lab.run("%semcache tune").locator(".wb-tuner")
    expect(tuner.locator(".wb-drawn")).to_have_count(2)
    expect(tuner.locator(".wb-seal")).to_contain_text("Certified")
    expect(lab.page.get_by_text("Threshold tuner.")).to_be_hidden()
    lab.shoot("tuner-light", tuner)
    recommended = tuner.locator(".wb-panel").inner_text()
    area = tuner.locator(".wb-area").first.bounding_box()
    lab.page.mouse.move(area["x"] + area["width"] * 0.5, area["y"] + 50)
    lab.page.mouse.down()
    lab.page.mouse.move(area["x"] + area["width"] * (0.93 - 0.4) / 0.6, area["y"] + 50, steps=5)
    lab.page.mouse.up()
    expect(tuner.locator(".wb-reading")).to_have_text("0.93")
    tuner.get_by_role("slider").press("ArrowRight")
    expect(tuner.locator(".wb-reading")).to_have_text("0.94")
    assert tuner.locator(".wb-panel").inner_text() != recommended
    shown = tuner.locator(".wb-value").first.inner_text()

    press(tuner, "Apply")
    expect(tuner.get_by_role("status").last).to_contain_text("now uses the threshold 0.94")
    tuner.get_by_label("File to export to").fill("tuned.yaml")
    press(tuner, "Export")
    expect(tuner.get_by_role("status").last).to_contain_text("Wrote tuned.yaml")
    exported = lab.folder / "notebooks" / "tuned.yaml"
    figures = read_config(exported).tuning
    assert f"{(figures.hits - figures.wrong_hits) / figures.tested_on:.1%}" == shown

    lab.run("tuner.tuning.export")
    assert read_config(exported.with_name("semcache.yaml")).cache.decision() == read_config(exported).cache.decision()
    expect(lab.run("production = ")).to_contain_text(
        re.compile(r"cancel my subscription <Hit.*pause my subscription\? <Miss", re.S)
    )
    expect(lab.run("%semcache stats").locator(".wb-drawn")).to_have_count(2)
    code = """import sys, workbench
cache = workbench.SemanticCache.from_yaml(sys.argv[1], sys.argv[2])
print(cache.config.cache.learned.threshold)
print(cache.get("how can I cancel my subscription").hit, cache.get("How do I pause my subscription?").hit)"""
    assert python(code, exported, exported.with_name("production-cache")).split() == ["0.94", "True", "False"]

    open_tab(tuner, "Pollution")
    press(tuner, "Run the test")
    expect(tuner).to_contain_text("Examples that rightly miss")
    lab.shoot("pollution", tuner)
    open_tab(tuner, "Patterns")
    expect(tuner.locator(".wb-drawn")).to_have_count(1)
    tuner.locator("select").first.select_option("never")
    expect(tuner.get_by_role("status").last).to_contain_text("include this policy")
    lab.shoot("patterns", tuner)
    press(tuner, "Export")
    expect(tuner.get_by_role("status").last).to_contain_text("Wrote tuned.yaml")
    assert [policy.treat for policy in read_config(exported).cache.policies] == ["never"]
    assert read_config(exported).cache.learned.threshold == 0.94

    open_tab(tuner, "Threshold")
    lab.command("apputils:change-theme", theme="JupyterLab Dark")
    expect(lab.page.locator("body")).to_have_attribute("data-jp-theme-light", "false")
    expect(lab.page.locator("#jupyterlab-splash")).to_have_count(0)
    expect(tuner.locator(".wb-drawn")).to_have_count(2)
    lab.shoot("tuner-dark", tuner)
    lab.page.set_viewport_size({"width": 620, "height": 1900})
    lab.page.wait_for_function("document.querySelector('.wb-tuner .main-svg').clientWidth < 520")
    lab.shoot("tuner-narrow", tuner)


def test_labelling_by_keyboard_survives_a_rename_and_a_restart(lab):
    hostile = "<img src=x onerror=console.error(1)> <script>console.error(2)</script>"
    lab.write(
        "Untitled.ipynb",
        f"""%load_ext workbench
from workbench.notebook import live_cache
def echo(question): return question + " ![](http://127.0.0.1:9/x.png) costs $5 or $6"
for thing in "order parcel refund invoice coupon account".split():
    for form in ("Where is my {{}}? {hostile}", "Where can I find my {{}}? {hostile}"):
        live_cache().get(form.format(thing))""",
        f"%%semcache --call echo\nSay {hostile}",
        "%semcache tune",
    )
    lab.open("Untitled.ipynb")

    def rename(old, new):
        lab.page.evaluate("([a, b]) => jupyterapp.shell.currentWidget.context.rename(b).then(() => null)", [old, new])
        lab.page.wait_for_function("name => jupyterapp.shell.currentWidget.sessionContext.path === name", arg=new)

    rename("Untitled.ipynb", "first.ipynb")  # the kernel still has the old name
    lab.run("%load_ext")
    answer = lab.run("%%semcache")
    expect(answer).to_contain_text(f"Say {hostile}")
    expect(answer).to_contain_text("costs $5 or $6")
    expect(answer).to_contain_text("cache is in .semcache/first")

    tuner = lab.run("%semcache tune").locator(".wb-tuner")
    expect(tuner.locator(".wb-card")).to_contain_text("<img src=x")
    tuner.locator(".wb-card").click()
    lab.page.keyboard.type("sddks")
    expect(tuner).to_contain_text("4 labelled and saved")
    lab.page.keyboard.type("u")
    expect(tuner).to_contain_text("3 labelled and saved")
    lab.save_with_keys()
    press(tuner, "Export")
    expect(tuner.get_by_role("status").last).to_contain_text("Wrote semcache.yaml")
    assert read_config(lab.folder / "semcache.yaml").tuning.labels == 3
    tuner.get_by_role("button", name="Same").dblclick()
    expect(tuner).to_contain_text("4 labelled and saved")
    lab.page.keyboard.type("u")
    expect(tuner).to_contain_text("3 labelled and saved")
    lab.shoot("labelling", tuner)
    assert [pair.same for pair in LabelBook(lab.folder / ".semcache" / "first").pairs()] == [True, False, False]
    open_tab(tuner, "Threshold")
    expect(tuner).to_contain_text("more labels")
    expect(tuner).to_contain_text("· 3 labels")
    expect(tuner.locator(".wb-drawn")).to_have_count(2)
    lab.shoot("tuner-few-labels", tuner)
    assert lab.page.locator(".jp-OutputArea img").count() == 0
    assert lab.page.locator(".jp-CodeCell").count() == 3

    lab.command("docmanager:save")
    rename("first.ipynb", "second.ipynb")
    lab.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    lab.wait_for_kernel()
    lab.command("notebook:clear-all-cell-outputs")
    lab.run("%load_ext")
    expect(lab.run("%%semcache")).to_contain_text("Hit · the same question")

    def folder_of_a_new_notebook():
        lab.command("notebook:create-new", kernelName="python3")
        lab.wait_for_kernel()
        code = "from workbench.notebook import live_cache; print(live_cache().folder.name)"
        return lab.type_and_run(code).inner_text().strip()

    before_its_first_save = folder_of_a_new_notebook()
    rename("Untitled.ipynb", "third.ipynb")
    lab.save_with_keys()
    assert folder_of_a_new_notebook() != before_its_first_save
    assert folder_for(lab.folder / "third.ipynb", lab.folder).name == before_its_first_save


def test_many_widgets_draw_and_leave_a_small_notebook_that_reads_without_a_kernel(lab):
    lab.write(
        "many.ipynb",
        """%load_ext workbench
import json, ipywidgets
from workbench.notebook import Tuner
tuners = [Tuner("data/question_pairs.csv", learn=False) for _ in range(20)]
display(*tuners[:16], tuners[0])""",
        "display(ipywidgets.HBox(tuners[16:18]), ipywidgets.Tab(tuners[18:], titles=['one', 'two']))",
        "before = len(ipywidgets.Widget.get_manager_state()['state'])",
        "state = ipywidgets.Widget.get_manager_state()\nprint(len(state['state']) - before, len(json.dumps(state)))",
    )
    lab.open("many.ipynb")
    many = lab.run("%load_ext")
    expect(many.locator(".wb-drawn")).to_have_count(34)
    boxed = lab.run("HBox")
    expect(boxed.locator(".wb-drawn")).to_have_count(6)
    boxed.get_by_text("two", exact=True).first.click()
    expect(boxed.locator(".wb-drawn")).to_have_count(8)
    lab.shoot("boxed", boxed.locator(".widget-hbox"))
    lab.run("before = ")
    many.get_by_role("slider").first.evaluate(MOVE, 500)
    expect(many.locator(".wb-reading").last).to_have_text("0.99")  # the same widget, shown twice
    expect(many.locator(".wb-reading").nth(1)).not_to_have_text("0.99")
    new_models, state_size = map(int, lab.run("state = ").inner_text().split())
    lab.command("docmanager:save")
    saved = (lab.folder / "many.ipynb").read_text()
    assert new_models == 0
    assert len(saved) + state_size < 10_000_000
    assert json.loads(saved)["cells"][0]["outputs"]
    page, _ = HTMLExporter().from_notebook_node(nbformat.reads(saved, 4))
    assert page.count("requests with a right hit") == 17

    assert lab.errors == []
    lab.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    lab.page.reload()
    expect(lab.page.get_by_text("Threshold tuner.").first).to_be_visible()
    lab.shoot("no-kernel")
    lab.errors[:] = [error for error in lab.errors if "model not found" not in error]  # ipywidgets' own, with no kernel
