"""`workbench lab`."""

import os
import shutil
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from workbench.errors import InputError

_PACKAGE = Path(__file__).parents[1]
_STARTERS = ("notebooks", "data", "extensions")
_FOLDER = "playground"


def lay_out(folder: Path) -> list[Path]:
    """Copy the starter files that the folder does not have yet, and return them."""
    root = _PACKAGE / "starter" if (_PACKAGE / "starter").is_dir() else _PACKAGE.parent  # a wheel, or a checkout
    added = []
    try:
        for source in (file for part in _STARTERS for file in sorted((root / part).rglob("*")) if file.is_file()):
            place = source.relative_to(root)
            target = folder / place
            if not os.path.lexists(target) and not any(name.startswith((".", "__")) for name in place.parts):
                target.parent.mkdir(parents=True, exist_ok=True)
                added.append(Path(shutil.copyfile(source, target)))
    except OSError as error:
        raise InputError(f"cannot write the starter files to {folder}: {error.strerror}") from None
    return added


def lab(
    folder: Annotated[str, Parameter(allow_leading_hyphen=True)] = _FOLDER,
    /,
    *jupyter_options: Annotated[str, Parameter(allow_leading_hyphen=True)],
    port: int | None = None,
    browser: bool = True,
    start: bool = True,
) -> None:
    """Lay out the tour, samples and packs in a folder, and open JupyterLab on the tour.

    Parameters
    ----------
    folder
        Files that are already there are never overwritten.
    jupyter_options
        Passed on to JupyterLab.
    port
        The port that JupyterLab listens on.
    browser
        Open a browser window.
    start
        With --no-start, only lay out the files.
    """
    if folder.startswith("-"):
        folder, jupyter_options = _FOLDER, (folder, *jupyter_options)
    print(f"Added {len(lay_out(Path(folder)))} starter files to {folder}.", flush=True)
    if not start:
        return
    options = [
        f"--ServerApp.root_dir={Path(folder).absolute()}",
        "--LabApp.default_url=/lab/tree/notebooks/tour.ipynb",
        # Left on, these make JupyterLab call out to the internet.
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
        *([f"--port={port}"] if port else []),
        *([] if browser else ["--no-browser"]),
        *(["--allow-root"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
    ]
    places = [str(Path(__file__).with_name("jupyter")), os.environ.get("JUPYTER_CONFIG_PATH")]
    os.environ["JUPYTER_CONFIG_PATH"] = os.pathsep.join(filter(None, places))  # turns off the prompt about news
    from jupyterlab.labapp import LabApp

    sys.argv = ["jupyter-lab", *options, *jupyter_options]
    LabApp.launch_instance()
