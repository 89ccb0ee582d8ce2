"""Registering the magics. All real work is imported on first use."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import no_var_expand

from workbench.errors import WorkbenchError

_CELL = re.compile(r"\s*%%(semcache|agent|attention)(?:[ \t]+([^\n]*))?(?:\n(.*))?", re.DOTALL)
_LONG_STRING = re.compile(r"(\"{3}|'{3}).*?\1", re.DOTALL)
_QUESTION = re.compile(r"([ \t]*)%(semcache|agent|attention)[ \t]+(.*\?)\s*")


def _verbatim(lines: list[str]) -> list[str]:
    """Take our cells before IPython can strip `>>>` prompts from them, or read a closing `?` as a call for help."""
    if cell := _CELL.fullmatch("".join(lines)):
        return [f"get_ipython().run_cell_magic({cell[1]!r}, {cell[2] or ''!r}, {cell[3] or ' '!r})\n"]
    if "".join(lines).lstrip().startswith("%%"):
        return lines
    masked = _LONG_STRING.sub(lambda string: string[0].replace("%", "_"), "".join(lines)).splitlines()
    asked = [(line, "%" in code and _QUESTION.fullmatch(line)) for line, code in zip(lines, masked, strict=False)]
    return [
        f"{found[1]}get_ipython().run_line_magic({found[2]!r}, {found[3]!r})\n" if found else line
        for line, found in asked
    ]


@no_var_expand
def semcache(line: str, cell: str | None = None) -> None:
    """Ask a chat model or your own function through this notebook's semantic cache.

    %%semcache [options]    the cell is the prompt; `%%semcache --help` lists the options
    %semcache COMMAND       tune, explain, stats, track, invalidate and more; `%semcache --help` lists them
    """
    from workbench.notebook.magics import semcache_cell, semcache_line

    with _as_a_magic():
        semcache_line.run(line) if cell is None else semcache_cell.ask(line, cell)


@no_var_expand
def agent(line: str, cell: str | None = None) -> None:
    """Ask for an answer that is bound to evidence.

    %agent [options] QUESTION    or %%agent, with the question as the cell; `%agent ask --help` lists the options
    %agent COMMAND               load, sources, tools, trace, recheck, stats, tune, config or export; each takes --help
    """
    from workbench.notebook.magics import agent as agent_magic

    with _as_a_magic():
        agent_magic.run(line, cell)


@no_var_expand
def attention(line: str, cell: str | None = None) -> None:
    """Add a relation graph to a model's attention.

    %attention COMMAND    model, graph, bias, fit, heads, ask, map, compare, export or load; each takes --help
    %%attention ask|map QUESTION    the cell is prose to read instead of the triples
    """
    from workbench.notebook.magics import attention as attention_magic

    with _as_a_magic():
        attention_magic.run(line, cell)


@no_var_expand
def gaps(line: str, cell: str | None = None) -> None:
    """Measure where a model fails, and whether a change is safe.

    %gaps COMMAND    determinism, bleed, drift, hops, trace, compare or report; each takes --help
    """
    from workbench.notebook.magics import gaps as gaps_magic

    with _as_a_magic():
        gaps_magic.run(f"{line} {cell or ''}")


_MAGICS = (semcache, agent, attention, gaps)


@contextmanager
def _as_a_magic() -> Iterator[None]:
    """Progress is one quiet line, and an expected failure one line without a traceback."""
    from workbench.notebook import progress_display
    from workbench.notebook.magics import arguments

    try:
        with progress_display.showing_progress():
            yield
    except arguments.HelpShown:
        pass
    except WorkbenchError as error:
        raise UsageError(str(error)) from None


def load_ipython_extension(shell: Any) -> None:
    unload_ipython_extension(shell)
    for magic in _MAGICS:
        shell.register_magic_function(magic, "line_cell")
    shell.input_transformer_manager.cleanup_transforms.insert(0, _verbatim)


def unload_ipython_extension(shell: Any) -> None:
    for table in shell.magics_manager.magics.values():
        for magic in _MAGICS:
            table.pop(magic.__name__, None)
    transforms = shell.input_transformer_manager.cleanup_transforms
    transforms[:] = [transform for transform in transforms if getattr(transform, "__module__", "") != __name__]
