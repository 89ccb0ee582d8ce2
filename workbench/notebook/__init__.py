"""The Jupyter interface: magics, static displays and widgets. Each public name is imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from workbench.notebook.session import live_agent, live_cache, live_lab
    from workbench.notebook.widgets.agent_tuner import AgentTuner
    from workbench.notebook.widgets.attention_map import AttentionView
    from workbench.notebook.widgets.dashboard import Dashboard
    from workbench.notebook.widgets.hop_trace import HopTrace
    from workbench.notebook.widgets.tuner import Tuner

__all__ = ["AgentTuner", "AttentionView", "Dashboard", "HopTrace", "Tuner", "live_agent", "live_cache", "live_lab"]

_MODULES = {
    "AgentTuner": "widgets.agent_tuner",
    "AttentionView": "widgets.attention_map",
    "Dashboard": "widgets.dashboard",
    "live_lab": "session",
    "HopTrace": "widgets.hop_trace",
    "Tuner": "widgets.tuner",
    "live_agent": "session",
    "live_cache": "session",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'workbench.notebook' has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
