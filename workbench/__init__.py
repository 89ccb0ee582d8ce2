"""A semantic cache that is right by default, an agent whose evidence is checked, and an attention lab."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from workbench.agent.agent import Agent
    from workbench.agent.evidence import Finding
    from workbench.agent.saved import recheck
    from workbench.agent.tools import tool
    from workbench.agent.verdict import Verdict
    from workbench.attention.biases import Bias
    from workbench.attention.exported import biased_model
    from workbench.attention.lab import AttentionLab
    from workbench.cache.result import Result
    from workbench.cache.semantic import SemanticCache
    from workbench.conversation.chat import Conversation
    from workbench.conversation.gate import needs_history
    from workbench.conversation.memory import Memory
    from workbench.conversation.training import train_gate
    from workbench.errors import WorkbenchError
    from workbench.export.products import export_to
    from workbench.gaps.gaps import Gaps
    from workbench.graph import RelationGraph
    from workbench.integrations.decorator import cached
    from workbench.integrations.langchain import LangChainCache as LangChainCache  # `import *` must not need it
    from workbench.integrations.openai_client import wrap_openai
    from workbench.models.choice import chat_model
    from workbench.tuning.agent import tune_agent
    from workbench.tuning.patterns import find_patterns
    from workbench.tuning.pollution import pollution
    from workbench.tuning.tuner import tune
    from workbench.tuning.warming import warm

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
    "Bias": "workbench.attention.biases",
    "biased_model": "workbench.attention.exported",
    "Finding": "workbench.agent.evidence",
    "RelationGraph": "workbench.graph",
    "Verdict": "workbench.agent.verdict",
    "recheck": "workbench.agent.saved",
    "tool": "workbench.agent.tools",
    "tune_agent": "workbench.tuning.agent",
    "Result": "workbench.cache.result",
    "SemanticCache": "workbench.cache.semantic",
    "WorkbenchError": "workbench.errors",
    "chat_model": "workbench.models.choice",
    "find_patterns": "workbench.tuning.patterns",
    "pollution": "workbench.tuning.pollution",
    "tune": "workbench.tuning.tuner",
    "warm": "workbench.tuning.warming",
    "Conversation": "workbench.conversation.chat",
    "Memory": "workbench.conversation.memory",
    "Gaps": "workbench.gaps.gaps",
    "train_gate": "workbench.conversation.training",
    "needs_history": "workbench.conversation.gate",
    "cached": "workbench.integrations.decorator",
    "wrap_openai": "workbench.integrations.openai_client",
    "LangChainCache": "workbench.integrations.langchain",
    "export_to": "workbench.export.products",
    "load_ipython_extension": "workbench.notebook.magics",
    "unload_ipython_extension": "workbench.notebook.magics",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'workbench' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
