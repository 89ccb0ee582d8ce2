"""The notebook face: magics, displays and widgets."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from workbench.notebook.agent_tuner import AgentTuner
    from workbench.notebook.attention_view import AttentionView
    from workbench.notebook.dashboard import Dashboard
    from workbench.notebook.hop_trace import HopTrace
    from workbench.notebook.session import live_agent, live_cache, live_lab
    from workbench.notebook.tuner import Tuner

__all__ = ["AgentTuner", "AttentionView", "Dashboard", "HopTrace", "Tuner", "live_agent", "live_cache", "live_lab"]

_HOMES = {
    "AgentTuner": "agent_tuner",
    "AttentionView": "attention_view",
    "Dashboard": "dashboard",
    "live_lab": "session",
    "HopTrace": "hop_trace",
    "Tuner": "tuner",
    "live_agent": "session",
    "live_cache": "session",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'workbench.notebook' has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
