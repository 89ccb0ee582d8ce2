"""A semantic cache that is right by default, and the tools to tune it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from workbench.cache.result import Result
    from workbench.cache.semantic import SemanticCache
    from workbench.errors import WorkbenchError
    from workbench.models.choice import chat_model
    from workbench.tuning.patterns import find_patterns
    from workbench.tuning.pollution import pollution
    from workbench.tuning.tuner import tune

__all__ = ["Result", "SemanticCache", "WorkbenchError", "chat_model", "find_patterns", "pollution", "tune"]

# Imported on first use, so that `%load_ext workbench` costs next to nothing.
_HOMES = {
    "Result": "workbench.cache.result",
    "SemanticCache": "workbench.cache.semantic",
    "WorkbenchError": "workbench.errors",
    "chat_model": "workbench.models.choice",
    "find_patterns": "workbench.tuning.patterns",
    "pollution": "workbench.tuning.pollution",
    "tune": "workbench.tuning.tuner",
    "load_ipython_extension": "workbench.notebook.magics",
    "unload_ipython_extension": "workbench.notebook.magics",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'workbench' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
