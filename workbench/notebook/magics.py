"""Registering the magics. All real work is imported on first use."""

import re
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import no_var_expand

from workbench.errors import WorkbenchError

_CELL = re.compile(r"\s*%%semcache(?:[ \t]+([^\n]*))?(?:\n(.*))?", re.DOTALL)
_QUESTION = re.compile(r"([ \t]*)%semcache[ \t]+(.*\?)\s*")


def _verbatim(lines: list[str]) -> list[str]:
    """Take our cells before IPython can strip `>>>` prompts from them, or read a closing `?` as a call for help."""
    if cell := _CELL.fullmatch("".join(lines)):
        return [f"get_ipython().run_cell_magic('semcache', {cell[1] or ''!r}, {cell[2] or ' '!r})\n"]
    if "".join(lines).lstrip().startswith("%%") or any(quotes in line for line in lines for quotes in ('"""', "'''")):
        return lines
    asked = [(line, _QUESTION.fullmatch(line)) for line in lines]
    return [
        f"{found[1]}get_ipython().run_line_magic('semcache', {found[2]!r})\n" if found else line
        for line, found in asked
    ]


@no_var_expand
def semcache(line: str, cell: str | None = None) -> None:
    """Ask a chat model or your own function through this notebook's semantic cache.

    %%semcache [options]    the cell is the prompt; `%%semcache --help` lists the options
    %semcache COMMAND       tune, explain, stats, config, export, load or clear; each takes --help
    """
    from workbench.notebook import arguments, asking, commands, displays

    try:
        with displays.showing_progress():
            if cell is None:
                commands.run(line)
            else:
                asking.ask(line, cell)
    except arguments.HelpShown:
        pass
    except WorkbenchError as error:
        raise UsageError(str(error)) from None


def load_ipython_extension(shell: Any) -> None:
    unload_ipython_extension(shell)
    shell.register_magic_function(semcache, "line_cell")
    shell.input_transformer_manager.cleanup_transforms.insert(0, _verbatim)


def unload_ipython_extension(shell: Any) -> None:
    for table in shell.magics_manager.magics.values():
        table.pop("semcache", None)
    transforms = shell.input_transformer_manager.cleanup_transforms
    transforms[:] = [transform for transform in transforms if getattr(transform, "__module__", "") != __name__]
