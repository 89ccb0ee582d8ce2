"""Real JupyterLab, started by `workbench lab`, in real Chromium."""

import json
import os
import sys
from contextlib import contextmanager

import nbformat
from playwright.sync_api import expect, sync_playwright

from helpers import ROOT, free_port, serving

TOKEN = "test"
SHOTS = ROOT / "test-output"
_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
expect.set_options(timeout=int(os.environ.get("WORKBENCH_PATIENCE", 300)) * 1000)


class Lab:
    def __init__(self, page, url, folder):
        self.page, self.url, self.folder = page, url, folder
        self.errors, self.outside = [], []
        page.on(
            "console", lambda said: said.type == "error" and self.errors.append(f"{said.text} {said.location['url']}")
        )
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.route(lambda address: not address.startswith((url, "data:", "blob:")), self._refuse)

    def _refuse(self, route):
        self.outside.append(route.request.url)
        route.abort()

    def write(self, name, *cells):
        kernel = {"name": "python3", "display_name": "Python 3"}
        book = nbformat.v4.new_notebook(
            cells=[nbformat.v4.new_code_cell(c) for c in cells], metadata={"kernelspec": kernel}
        )
        nbformat.write(book, self.folder / name)

    def open(self, name=None):
        self.page.goto(f"{self.url}/lab/tree/{name}?reset&token={TOKEN}" if name else f"{self.url}/?token={TOKEN}")
        self.wait_for_kernel()
        self.command("application:toggle-left-area")

    def wait_for_kernel(self):
        self.page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'",
            timeout=120_000,
        )

    def command(self, name, **arguments):
        self.page.evaluate(
            "([name, given]) => jupyterapp.commands.execute(name, given).then(() => null)", [name, arguments]
        )

    def save_with_keys(self):
        """Press Ctrl+S where the focus is, and wait until the notebook is written."""
        with self.page.expect_response(lambda response: response.request.method == "PUT" and ".ipynb" in response.url):
            self.page.keyboard.press("Control+s")

    def cell(self, text):
        return self.page.locator(".jp-CodeCell:visible", has=self.page.locator(".cm-content", has_text=text)).first

    def run(self, text):
        """Run the cell that holds this text with the keyboard, and return its output area once it has finished."""
        cell = self.cell(text)
        prompt = cell.locator(".jp-InputPrompt")
        before = prompt.inner_text()
        prompt.click()
        self.page.keyboard.press("Control+Enter")
        expect(prompt).not_to_have_text(before)
        expect(prompt).not_to_contain_text("*")
        return cell.locator(".jp-OutputArea").first

    def type_and_run(self, code):
        """Type code into a new cell below the active one, run it, and return its output area."""
        self.command("notebook:insert-cell-below")
        self.page.locator(".jp-Cell.jp-mod-active .cm-content:visible").click()
        self.page.keyboard.insert_text(code)
        return self.run(code.splitlines()[-1])

    @contextmanager
    def dark_and_narrow(self):
        self.command("apputils:change-theme", theme="JupyterLab Dark")
        expect(self.page.locator("body")).to_have_attribute("data-jp-theme-light", "false")
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)
        self.page.set_viewport_size({"width": 620, "height": 2200})
        self.page.wait_for_timeout(500)  # charts follow their width
        yield

    def shoot(self, name, part=None):
        SHOTS.mkdir(exist_ok=True)
        (part or self.page).screenshot(path=SHOTS / f"{name}.png")


@contextmanager
def jupyterlab(scratch, browser):
    port, folder, settings = free_port(), scratch / "lab", scratch / "settings"
    tracker = settings / "@jupyterlab" / "notebook-extension" / "tracker.jupyterlab-settings"
    tracker.parent.mkdir(parents=True)
    tracker.write_text(json.dumps({"windowingMode": "none"}))  # every cell is in the page, so that it can be found
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "workbench", "lab", str(folder), f"--port={port}", "--no-browser"]
    command += ["--ip=127.0.0.1", "--expose-app-in-browser", f"--IdentityProvider.token={TOKEN}"]
    places = {"JUPYTERLAB_SETTINGS_DIR": str(settings), "JUPYTERLAB_WORKSPACES_DIR": str(scratch / "workspaces")}
    with serving(command, f"{url}/api", scratch / "log", env=os.environ | places), sync_playwright() as driver:
        chromium = driver.chromium.launch(executable_path=browser, args=_OFFLINE)
        try:
            yield Lab(chromium.new_page(viewport={"width": 1280, "height": 1250}), url, folder)
        finally:
            chromium.close()
