from playwright.sync_api import expect

HOSTILE = "<img src=x onerror=console.error(1)>"
TRAFFIC = f"""import random, time, pandas
from unittest.mock import patch
from workbench.notebook import live_cache
cache, chance, now = live_cache(), random.Random(0), time.time()
log = list(pandas.read_csv("data/support_log.csv").text[:150]) + ["Where is order 48213?"] * 9
for ago in sorted((chance.triangular(0, 80_000) for _ in range(500)), reverse=True):
    with patch("time.time", lambda: now - ago):
        cache.ask(chance.choice(log), lambda question: "Open Settings and follow the steps there. " * 9)
cache.put("Say {HOSTILE}", "{HOSTILE}", tags="odd")"""


def test_feedback_buttons_and_the_dashboard(lab):
    lab.write(
        "shop.ipynb",
        "%load_ext workbench\ndef desk(question): return 'By card or on account.'",
        "%semcache stats --hours 24",
        "%%semcache --call desk\nHow do I settle up?",
        "%%semcache --call desk\nHow can I settle up?",
        TRAFFIC,
    )
    lab.open("shop.ipynb")
    lab.run("%load_ext")
    board = lab.run("%semcache stats").locator(".wb-dashboard")
    expect(board).to_contain_text("No questions were asked")
    expect(board.locator(".wb-tile", has_text="Wrong hits")).to_contain_text("unknown")
    lab.shoot("dashboard-empty", board)
    expect(lab.run("How do I settle").get_by_role("button")).to_have_count(0)
    hit = lab.run("How can I settle")
    expect(hit.get_by_role("button", name="Right")).to_be_visible()
    lab.shoot("feedback", lab.cell("How can I settle"))
    hit.get_by_role("button", name="Wrong").press("Enter")
    expect(hit).to_contain_text("This match and those near it are stopped")
    expect(hit.get_by_role("button", name="Right")).to_be_hidden()
    expect(lab.run("How can I settle")).to_contain_text("Miss · a match like this one was marked wrong")

    lab.run("import random")
    board.get_by_role("button", name="Refresh").click()
    expect(board.locator(".wb-drawn")).to_have_count(2)
    expect(board.get_by_role("alert").first).to_contain_text("1 of 1 rated hits were wrong")
    expect(board).to_contain_text("live state")
    lab.shoot("dashboard", board)
    board.get_by_role("tab", name="Entries").click()
    expect(board.locator(".wb-pair")).to_have_count(25)
    lab.shoot("dashboard-entries", board)
    board.get_by_role("button", name="Show more").click()
    expect(board.locator(".wb-pair")).to_have_count(50)

    held = board.locator(".wb-top > .wb-quiet")
    entries = int(held.inner_text().split()[0])
    board.get_by_role("button", name="Delete").nth(1).click(click_count=2, delay=150)
    expect(board.get_by_role("status")).to_contain_text("Deleted “")
    lab.page.mouse.down()  # A third, separate click on the same spot.
    lab.page.mouse.up()
    lab.shoot("dashboard-deleted", board)
    board.get_by_role("button", name="Refresh").click()
    expect(board.get_by_role("status")).to_have_text("")
    assert int(held.inner_text().split()[0]) == entries - 1

    board.get_by_role("searchbox").click()
    lab.page.keyboard.type("dd x")
    lab.page.keyboard.press("Control+a")
    lab.page.keyboard.type("onerrors")
    lab.page.keyboard.press("Backspace")
    expect(board.get_by_role("searchbox")).to_have_value("onerror")
    lab.save_with_keys()
    assert "Miss" in (lab.folder / "shop.ipynb").read_text()
    board.get_by_role("searchbox").press("Enter")
    expect(board.locator(".wb-pair")).to_have_count(1)
    expect(board.locator(".wb-pair")).to_contain_text(HOSTILE)
    board.get_by_role("button", name="Delete").click()
    expect(board.get_by_role("status")).to_contain_text("Deleted “Say")
    board.get_by_role("searchbox").press("Enter")
    expect(board).to_contain_text("No entries were found.")

    board.get_by_role("tab", name="Overview").click()
    with lab.dark_and_narrow():
        expect(board.locator(".wb-drawn")).to_have_count(2)
        lab.shoot("dashboard-dark-narrow", board)
