"""Starting the process."""

import subprocess
import sys


def test_it_refuses_another_address_without_keys(tmp_path):
    (tmp_path / "c.yaml").write_text("format: 1")
    command = [
        sys.executable,
        "-m",
        "workbench",
        "serve",
        "c.yaml",
        "--upstream",
        "http://127.0.0.1:9",
        "--host",
        "0.0.0.0",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (done.returncode, "beyond loopback" in done.stderr) == (2, True)
