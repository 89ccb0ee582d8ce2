"""Drives a real JupyterLab, started by `workbench lab`, in a real Chromium."""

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
    """A JupyterLab page. `errors` collects its JavaScript errors, and `outside` its blocked requests to other hosts."""

    def __init__(self, page, url, folder):
        self.page = page
        self.url = url
        self.folder = folder
        self.errors = []
        self.outside = []
        page.on("console", self._record_console_error)
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.route(lambda address: not address.startswith((url, "data:", "blob:")), self._refuse)

    def _record_console_error(self, message):
        if message.type == "error":
            self.errors.append(f"{message.text} {message.location['url']}")

    def _refuse(self, route):
        self.outside.append(route.request.url)
        route.abort()

    def write(self, name, *cells):
        """Write a notebook with these code cells."""
        kernel = {"name": "python3", "display_name": "Python 3"}
        book = nbformat.v4.new_notebook(
            cells=[nbformat.v4.new_code_cell(code) for code in cells], metadata={"kernelspec": kernel}
        )
        nbformat.write(book, self.folder / name)

    def open(self, name=None):
        """Open a notebook, by default the tour, and wait for its kernel."""
        self.page.goto(f"{self.url}/lab/tree/{name}?reset&token={TOKEN}" if name else f"{self.url}/?token={TOKEN}")
        self.wait_for_kernel()
        self.command("application:toggle-left-area")

    def wait_for_kernel(self):
        self.page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'",
            timeout=120_000,
        )

    def command(self, name, **arguments):
        """Run a JupyterLab command."""
        self.page.evaluate(
            "([name, args]) => jupyterapp.commands.execute(name, args).then(() => null)", [name, arguments]
        )

    def save_with_keys(self):
        """Press Ctrl+S where the focus is, and wait until the notebook is written."""
        with self.page.expect_response(lambda response: response.request.method == "PUT" and ".ipynb" in response.url):
            self.page.keyboard.press("Control+s")

    def cell(self, text):
        """Return the first code cell that holds this text."""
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
        """Switch to the dark theme and a narrow window."""
        self.command("apputils:change-theme", theme="JupyterLab Dark")
        expect(self.page.locator("body")).to_have_attribute("data-jp-theme-light", "false")
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)
        self.page.set_viewport_size({"width": 620, "height": 2200})
        self.page.wait_for_timeout(500)  # The charts are redrawn for the new width.
        yield

    def shoot(self, name, part=None):
        """Save a screenshot of the page, or of a part of it, in `test-output`."""
        SHOTS.mkdir(exist_ok=True)
        (part or self.page).screenshot(path=SHOTS / f"{name}.png")


@contextmanager
def jupyterlab(scratch, browser):
    """Start JupyterLab in the folder `scratch`, and yield a `Lab` for it in this browser."""
    port = free_port()
    folder = scratch / "lab"
    settings = scratch / "settings"
    tracker = settings / "@jupyterlab" / "notebook-extension" / "tracker.jupyterlab-settings"
    tracker.parent.mkdir(parents=True)
    tracker.write_text(json.dumps({"windowingMode": "none"}))  # Keeps every cell in the page, to be found.
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "workbench", "lab", str(folder), f"--port={port}", "--no-browser"]
    command += ["--ip=127.0.0.1", "--expose-app-in-browser", f"--IdentityProvider.token={TOKEN}"]
    variables = {"JUPYTERLAB_SETTINGS_DIR": str(settings), "JUPYTERLAB_WORKSPACES_DIR": str(scratch / "workspaces")}
    with serving(command, f"{url}/api", scratch / "log", env=os.environ | variables), sync_playwright() as driver:
        chromium = driver.chromium.launch(executable_path=browser, args=_OFFLINE)
        try:
            yield Lab(chromium.new_page(viewport={"width": 1280, "height": 1250}), url, folder)
        finally:
            chromium.close()
