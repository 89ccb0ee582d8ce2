"""The `workbench` command.

Each subcommand is a function whose docstring is its `--help`. It imports what it needs only when it runs, so that the
command starts quickly.
"""

import io
import sys
from importlib.metadata import version

from cyclopts import App, CycloptsError

from workbench.cli.agent import ask, recheck
from workbench.cli.check import check
from workbench.cli.doctor import doctor
from workbench.cli.lab import lab
from workbench.cli.serve import copy, export, rollback, serve
from workbench.cli.tune import replay, tune
from workbench.cli.warm import warm
from workbench.errors import WorkbenchError

app = App(
    "workbench",
    help="A semantic cache that is right by default, an agent whose evidence is checked, and the tools to tune them.",
    version=lambda: version("semcache-workbench"),
    result_action="return_value",
)
for command in (lab, tune, replay, warm, check, ask, recheck, serve, rollback, copy, export, doctor):
    app.command(command)


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Exit with 0 for success, 1 for a failed check, or 2 and a one-line message for bad input."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The console may be unable to show Chinese.
    try:
        sys.exit(app(arguments, print_error=False, exit_on_error=False))
    except (WorkbenchError, CycloptsError) as error:
        print(f"workbench: {' '.join(str(error).split())}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
