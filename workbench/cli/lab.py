"""The command `workbench lab`, which copies the starter files and opens JupyterLab."""

import os
import shutil
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from workbench.errors import InputError

_PACKAGE = Path(__file__).parents[1]
_STARTER_FOLDERS = ("notebooks", "data", "extensions")
_DEFAULT_FOLDER = "playground"


def _copy_starter_files(folder: Path) -> list[Path]:
    """Copy the starter files that the folder does not have yet, and return them."""
    root = _PACKAGE / "starter"  # A wheel has the files here, and a checkout has them beside the package.
    if not root.is_dir():
        root = _PACKAGE.parent
    added = []
    try:
        for starter_folder in _STARTER_FOLDERS:
            for source in sorted((root / starter_folder).rglob("*")):
                relative_path = source.relative_to(root)
                target = folder / relative_path
                is_hidden = any(name.startswith((".", "__")) for name in relative_path.parts)
                if source.is_file() and not is_hidden and not os.path.lexists(target):
                    target.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(source, target)
                    added.append(target)
    except OSError as error:
        raise InputError(f"cannot write the starter files to {folder}: {error.strerror}") from None
    return added


def lab(
    folder: Annotated[str, Parameter(allow_leading_hyphen=True)] = _DEFAULT_FOLDER,
    /,
    *jupyter_options: Annotated[str, Parameter(allow_leading_hyphen=True)],
    port: int | None = None,
    browser: bool = True,
    start: bool = True,
) -> None:
    """Copy the tour, the samples and the packs into a folder, and open JupyterLab on the tour.

    Parameters
    ----------
    folder
        The folder to work in. Files that are already there are never overwritten.
    jupyter_options
        Further options are passed on to JupyterLab.
    port
        The port that JupyterLab listens on.
    browser
        Open a browser window.
    start
        With --no-start, only copy the files.
    """
    if folder.startswith("-"):  # No folder was given, so this is the first option for JupyterLab.
        jupyter_options = (folder, *jupyter_options)
        folder = _DEFAULT_FOLDER
    added = _copy_starter_files(Path(folder))
    print(f"Added {len(added)} starter files to {folder}.", flush=True)
    if not start:
        return
    options = [
        f"--ServerApp.root_dir={Path(folder).absolute()}",
        "--LabApp.default_url=/lab/tree/notebooks/tour.ipynb",
        # Left on, these make JupyterLab call out to the internet.
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    if port:
        options.append(f"--port={port}")
    if not browser:
        options.append("--no-browser")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.append("--allow-root")
    # The settings in this folder turn off JupyterLab's prompt about news.
    config_folders = [str(Path(__file__).with_name("jupyter")), os.environ.get("JUPYTER_CONFIG_PATH")]
    os.environ["JUPYTER_CONFIG_PATH"] = os.pathsep.join(filter(None, config_folders))
    from jupyterlab.labapp import LabApp

    sys.argv = ["jupyter-lab", *options, *jupyter_options]
    LabApp.launch_instance()
