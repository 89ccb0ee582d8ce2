import nbformat
from playwright.sync_api import expect

COMPARE = """def old(question): return "In Porto.", [("a.md", "Repairs are carried out in Porto.")]
def new(question): return "<img src=x onerror=console.error(1)>", [("b.md", "Cats purr.")]
def judge(messages, **params): return "A"
%gaps compare ../data/handbook_questions.csv new --on old --judge judge --log ../data/support_log.csv"""
ALONE = "%gaps golden ../data/handbook_questions.csv --on old"


def test_the_tour_shows_each_probe_before_and_after_its_remedy(lab):
    book = nbformat.read(lab.folder / "notebooks/gaps.ipynb", 4)
    book.cells.insert(-1, nbformat.v4.new_code_cell(COMPARE))
    book.cells.append(nbformat.v4.new_code_cell(ALONE))
    nbformat.write(book, lab.folder / "notebooks/gaps.ipynb")
    lab.open("notebooks/gaps.ipynb")
    for text in (
        "%load_ext",
        "%gaps determinism",
        "deterministic=true",
        "%gaps bleed",
        "gate=true",
        "%gaps drift",
        "def handbook",
        "chains = ",
    ):
        lab.run(text)
    trace = lab.run("%gaps trace").locator(".wb-trace")
    expect(trace).to_contain_text("went wrong at hop")
    expect(trace.locator(".wb-detail")).to_contain_text("alone")
    lab.shoot("gaps-trace", trace)
    lab.run("%attention fit")
    lab.run("def old")
    report = lab.run("%gaps report").locator(".wb-report")
    scores = [int(text[:-1]) for text in report.locator("td > b").all_inner_texts() if text.endswith("%")]
    (loose, steady), (bled, gated), (stale, live), (plain, biased) = zip(scores[::2], scores[1::2], strict=True)
    assert (loose < steady == 100, bled > gated, stale < live, plain < biased) == (True,) * 4
    report.get_by_text("Worst examples").first.click()
    report.get_by_text("Questions that got worse").click()
    expect(report).to_contain_text("<img src=x")
    lab.shoot("gaps-report", report)
    with lab.dark_and_narrow():
        lab.shoot("gaps-dark-narrow", report)
    alone = lab.run("%gaps golden").locator(".wb-report")
    alone.get_by_text("Questions that failed").click()
    expect(alone).to_contain_text("expected “30 days”")
    lab.shoot("gaps-golden", alone)
    page = lab.page.context.browser.new_page()
    page.goto((lab.folder / "notebooks/gaps.html").as_uri())
    expect(page.locator("body")).to_contain_text("Position bias: 100%")
    lab.shoot("gaps-file", page)
