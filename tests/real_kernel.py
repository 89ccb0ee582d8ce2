"""A real kernel."""

import os
from contextlib import contextmanager

from jupyter_client.manager import start_new_kernel


class Kernel:
    def __init__(self, client):
        self.client = client

    def run(self, code):
        """All that the cell showed, as text. `self.data` keeps its displays, in order, and `self.waiting` those
        that depend on how long it took."""
        text, self.data, self.waiting = [], [], []

        def collect(message):
            content = message["content"]
            if "data" in content and message["msg_type"] != "comm_open" and "text/plain" in content["data"]:
                if not (plain := content["data"]["text/plain"]) or plain.startswith("Working for"):
                    self.waiting.append(plain)
                else:
                    self.data.append(content["data"])
                    text.append(plain + "\n")
            text.append(content.get("text", "") if message["msg_type"] == "stream" else "")
            text.extend(["Traceback", *content["traceback"]] if content.get("traceback") else [])

        self.status = self.client.execute_interactive(code, output_hook=collect, timeout=600)["content"]["status"]
        return "".join(text).strip()


@contextmanager
def kernel_in(folder, **variables):
    manager, client = start_new_kernel(cwd=str(folder), env=os.environ | variables)
    try:
        kernel = Kernel(client)
        assert kernel.run("%load_ext workbench\ndef echo(question): return question") == ""
        yield kernel
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
