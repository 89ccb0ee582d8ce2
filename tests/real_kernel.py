"""Runs cells in a real IPython kernel that has the extension loaded."""

import os
from contextlib import contextmanager

from jupyter_client.manager import start_new_kernel


class Kernel:
    """A running kernel. Its attributes describe the last cell that was run.

    Attributes:
        status: "ok" or "error".
        data: The MIME bundles that the cell displayed, in order.
        waiting: The progress lines, which depend on how long the cell took.
    """

    def __init__(self, client):
        self.client = client

    def run(self, code):
        """Run a cell, and return all that it showed as text, except the progress lines."""
        self.data = []
        self.waiting = []
        texts = []

        def collect(message):
            content = message["content"]
            if message["msg_type"] == "stream":
                texts.append(content["text"])
            elif content.get("traceback"):
                texts.extend(["Traceback", *content["traceback"]])
            elif message["msg_type"] != "comm_open" and "text/plain" in content.get("data", {}):
                text = content["data"]["text/plain"]
                if not text or text.startswith("Working for"):
                    self.waiting.append(text)
                else:
                    self.data.append(content["data"])
                    texts.append(text + "\n")

        reply = self.client.execute_interactive(code, output_hook=collect, timeout=600)
        self.status = reply["content"]["status"]
        return "".join(texts).strip()


@contextmanager
def kernel_in(folder, **variables):
    """Yield a new kernel that runs in the folder with these environment variables, and has a function `echo`."""
    manager, client = start_new_kernel(cwd=str(folder), env=os.environ | variables)
    try:
        kernel = Kernel(client)
        assert kernel.run("%load_ext workbench\ndef echo(question): return question") == ""
        yield kernel
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
