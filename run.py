"""Set up a private environment in .venv, then run a task in it.

python3 run.py lab      open JupyterLab on the tour
python3 run.py test     run the tests
python3 run.py quick    run the quick tier of the tests, in under two minutes
python3 run.py check    run the linter, the type checker and the import contracts
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
HOME = ROOT / ".venv"
BIN = HOME / ("Scripts" if os.name == "nt" else "bin")
TASKS = {
    "lab": [["workbench", "lab"]],
    "test": [["python", "-m", "pytest"]],
    "quick": [["python", "-m", "pytest", "--quick", "-rf"]],
    "check": [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]],
}


def set_up() -> None:
    """Install once, and again when the dependencies change."""
    wanted = hashlib.sha256(
        (ROOT / "pyproject.toml").read_bytes() + (ROOT / "constraints.txt").read_bytes()
    ).hexdigest()
    stamp = HOME / "installed"
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing into {HOME}. This takes a few minutes, once.", flush=True)
    venv.create(HOME, with_pip=True, symlinks=os.name != "nt")
    subprocess.run(
        [BIN / "python", "-m", "pip", "install", "-c", "constraints.txt", "-e", ".[test]"], cwd=ROOT, check=True
    )
    stamp.write_text(wanted)


def main(task: str = "", *arguments: str) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 - this file runs before anything checks the version
        sys.exit("semcache-workbench needs Python 3.11 or newer.")
    if task not in TASKS:
        sys.exit(__doc__)
    try:
        set_up()
        for program, *options in TASKS[task]:
            subprocess.run([BIN / program, *options, *arguments], cwd=ROOT, check=True)
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main(*sys.argv[1:])
