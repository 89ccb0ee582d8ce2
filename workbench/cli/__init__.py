"""The `workbench` command."""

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
    """Exits with 0, with 1 if a check failed, or with 2 and one line for bad input."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a log or console that has no Chinese
    try:
        sys.exit(app(arguments, print_error=False, exit_on_error=False))
    except (WorkbenchError, CycloptsError) as error:
        print(f"workbench: {' '.join(str(error).split())}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
