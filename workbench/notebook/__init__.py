"""The notebook face: magics, displays and widgets. `live_cache()` and `Tuner` are public."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from workbench.notebook.session import live_cache
    from workbench.notebook.tuner import Tuner

__all__ = ["Tuner", "live_cache"]


def __getattr__(name: str) -> Any:
    if name == "Tuner":
        from workbench.notebook.tuner import Tuner

        return Tuner
    if name == "live_cache":
        from workbench.notebook.session import live_cache

        return live_cache
    raise AttributeError(f"module 'workbench.notebook' has no attribute {name!r}")
