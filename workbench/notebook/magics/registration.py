"""Registers the magics with IPython. Their code is imported on first use, so that `%load_ext` is quick."""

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


def _protect_prompts(lines: list[str]) -> list[str]:
    """Turn our magics into calls before IPython can strip `>>>` from them, or read a final `?` as a help request."""
    source = "".join(lines)
    if cell := _CELL.fullmatch(source):
        name, options, body = cell.groups()
        return [f"get_ipython().run_cell_magic({name!r}, {options or ''!r}, {body or ' '!r})\n"]
    if source.lstrip().startswith("%%"):
        return lines
    # A line inside a triple-quoted string is not a magic, so its percent signs are masked.
    masked_lines = _LONG_STRING.sub(lambda string: string[0].replace("%", "_"), source).splitlines()
    transformed = []
    for line, masked in zip(lines, masked_lines, strict=False):
        if "%" in masked and (magic := _QUESTION.fullmatch(line)):
            indent, name, question = magic.groups()
            transformed.append(f"{indent}get_ipython().run_line_magic({name!r}, {question!r})\n")
        else:
            transformed.append(line)
    return transformed


@no_var_expand
def semcache(line: str, cell: str | None = None) -> None:
    """Ask a chat model or your own function through this notebook's semantic cache.

    %%semcache [options]    the cell is the prompt; `%%semcache --help` lists the options
    %semcache COMMAND       tune, explain, stats, track, invalidate and more; `%semcache --help` lists them
    """
    from workbench.notebook.magics import semcache_cell, semcache_line

    with _running_magic():
        if cell is None:
            semcache_line.run(line)
        else:
            semcache_cell.run(line, cell)


@no_var_expand
def agent(line: str, cell: str | None = None) -> None:
    """Answer a question from your documents, with the quotes that support the answer.

    %agent [options] QUESTION    or %%agent, with the question as the cell; `%agent ask --help` lists the options
    %agent COMMAND               load, sources, tools, trace, recheck, stats, tune, config or export; each takes --help
    """
    from workbench.notebook.magics import agent as agent_magic

    with _running_magic():
        agent_magic.run(line, cell)


@no_var_expand
def attention(line: str, cell: str | None = None) -> None:
    """Guide a model's attention with a graph of facts, and see what changes.

    %attention COMMAND    model, graph, bias, fit, heads, ask, map, compare, export or load; each takes --help
    %%attention ask|map QUESTION    the model reads the cell's text instead of the graph's facts
    """
    from workbench.notebook.magics import attention as attention_magic

    with _running_magic():
        attention_magic.run(line, cell)


@no_var_expand
def gaps(line: str, cell: str | None = None) -> None:
    """Measure where a model fails, and whether a change is safe.

    %gaps COMMAND    determinism, bleed, drift, hops, trace, compare or report; each takes --help
    """
    from workbench.notebook.magics import gaps as gaps_magic

    with _running_magic():
        gaps_magic.run(f"{line} {cell or ''}")


_MAGICS = (semcache, agent, attention, gaps)


@contextmanager
def _running_magic() -> Iterator[None]:
    """Show progress while the block runs, and report an expected error as one line without a traceback."""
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
    """Register the magics. IPython calls this for `%load_ext workbench`."""
    unload_ipython_extension(shell)
    for magic in _MAGICS:
        shell.register_magic_function(magic, "line_cell")
    shell.input_transformer_manager.cleanup_transforms.insert(0, _protect_prompts)


def unload_ipython_extension(shell: Any) -> None:
    """Remove the magics. The caches and the session stay, so that a reload loses nothing."""
    for table in shell.magics_manager.magics.values():
        for magic in _MAGICS:
            table.pop(magic.__name__, None)
    transforms = shell.input_transformer_manager.cleanup_transforms
    transforms[:] = [transform for transform in transforms if getattr(transform, "__module__", "") != __name__]
