"""A semantic cache that is right by default, an agent whose evidence is checked, and an attention lab."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from workbench.agent.agent import Agent
    from workbench.agent.evidence import Finding
    from workbench.agent.saved_traces import recheck
    from workbench.agent.tools.decorator import tool
    from workbench.agent.verdict import Verdict
    from workbench.attention.bias import Bias
    from workbench.attention.export import biased_model
    from workbench.attention.lab import AttentionLab
    from workbench.cache.cache import SemanticCache
    from workbench.cache.result import Result
    from workbench.conversation.conversation import Conversation
    from workbench.conversation.gate import needs_history
    from workbench.conversation.gate_training import train_gate
    from workbench.conversation.memory import Memory
    from workbench.errors import WorkbenchError
    from workbench.gaps.gaps import Gaps
    from workbench.graph import RelationGraph
    from workbench.integrations.decorator import cached
    from workbench.integrations.langchain import LangChainCache as LangChainCache  # `import *` must not need it
    from workbench.integrations.openai_client import wrap_openai
    from workbench.models.resolve import chat_model
    from workbench.tuning.agent import tune_agent
    from workbench.tuning.other_caches.export import export_to
    from workbench.tuning.patterns import find_patterns
    from workbench.tuning.pollution import pollution
    from workbench.tuning.tune import tune
    from workbench.tuning.warm import warm

__all__ = [
    "Agent",
    "AttentionLab",
    "Bias",
    "Conversation",
    "Finding",
    "Gaps",
    "Memory",
    "RelationGraph",
    "Result",
    "SemanticCache",
    "Verdict",
    "WorkbenchError",
    "biased_model",
    "cached",
    "chat_model",
    "export_to",
    "find_patterns",
    "needs_history",
    "pollution",
    "recheck",
    "tool",
    "train_gate",
    "tune",
    "tune_agent",
    "warm",
    "wrap_openai",
]

# Imported on first use, so that `%load_ext workbench` costs next to nothing.
_HOMES = {
    "Agent": "workbench.agent.agent",
    "AttentionLab": "workbench.attention.lab",
    "Bias": "workbench.attention.bias",
    "biased_model": "workbench.attention.export",
    "Finding": "workbench.agent.evidence",
    "RelationGraph": "workbench.graph",
    "Verdict": "workbench.agent.verdict",
    "recheck": "workbench.agent.saved_traces",
    "tool": "workbench.agent.tools.decorator",
    "tune_agent": "workbench.tuning.agent",
    "Result": "workbench.cache.result",
    "SemanticCache": "workbench.cache.cache",
    "WorkbenchError": "workbench.errors",
    "chat_model": "workbench.models.resolve",
    "find_patterns": "workbench.tuning.patterns",
    "pollution": "workbench.tuning.pollution",
    "tune": "workbench.tuning.tune",
    "warm": "workbench.tuning.warm",
    "Conversation": "workbench.conversation.conversation",
    "Memory": "workbench.conversation.memory",
    "Gaps": "workbench.gaps.gaps",
    "train_gate": "workbench.conversation.gate_training",
    "needs_history": "workbench.conversation.gate",
    "cached": "workbench.integrations.decorator",
    "wrap_openai": "workbench.integrations.openai_client",
    "LangChainCache": "workbench.integrations.langchain",
    "export_to": "workbench.tuning.other_caches.export",
    "load_ipython_extension": "workbench.notebook.magics.registration",
    "unload_ipython_extension": "workbench.notebook.magics.registration",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'workbench' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
