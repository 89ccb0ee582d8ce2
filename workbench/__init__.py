"""A semantic cache that is right by default, an agent whose evidence is checked, and an attention lab."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from workbench.models.registry import register_model_file

# Type checkers and editors read these imports. At run time, `_MODULES` takes their place.
if TYPE_CHECKING:
    from workbench.agent.agent import Agent as Agent
    from workbench.agent.evidence import Finding as Finding
    from workbench.agent.saved_traces import recheck as recheck
    from workbench.agent.tools.decorator import tool as tool
    from workbench.agent.verdict import Verdict as Verdict
    from workbench.attention.bias import Bias as Bias
    from workbench.attention.biased_model import biased_model as biased_model
    from workbench.attention.lab import AttentionLab as AttentionLab
    from workbench.cache.cache import SemanticCache as SemanticCache
    from workbench.cache.result import Result as Result
    from workbench.conversation.conversation import Conversation as Conversation
    from workbench.conversation.gate import needs_history as needs_history
    from workbench.conversation.gate_training import train_gate as train_gate
    from workbench.conversation.memory import Memory as Memory
    from workbench.errors import WorkbenchError as WorkbenchError
    from workbench.gaps.gaps import Gaps as Gaps
    from workbench.graph import RelationGraph as RelationGraph
    from workbench.integrations.decorator import cached as cached
    from workbench.integrations.langchain import LangChainCache as LangChainCache
    from workbench.integrations.openai_client import wrap_openai as wrap_openai
    from workbench.models.resolve import chat_model as chat_model
    from workbench.tuning.agent import tune_agent as tune_agent
    from workbench.tuning.other_caches.export import export_to as export_to
    from workbench.tuning.patterns import find_patterns as find_patterns
    from workbench.tuning.pollution import pollution as pollution
    from workbench.tuning.tune import tune as tune
    from workbench.tuning.warm import warm as warm

# Each name is imported on first use, so that `import workbench` and `%load_ext workbench` are quick.
_MODULES = {
    "Agent": "workbench.agent.agent",
    "AttentionLab": "workbench.attention.lab",
    "Bias": "workbench.attention.bias",
    "Conversation": "workbench.conversation.conversation",
    "Finding": "workbench.agent.evidence",
    "Gaps": "workbench.gaps.gaps",
    "LangChainCache": "workbench.integrations.langchain",
    "Memory": "workbench.conversation.memory",
    "RelationGraph": "workbench.graph",
    "Result": "workbench.cache.result",
    "SemanticCache": "workbench.cache.cache",
    "Verdict": "workbench.agent.verdict",
    "WorkbenchError": "workbench.errors",
    "biased_model": "workbench.attention.biased_model",
    "cached": "workbench.integrations.decorator",
    "chat_model": "workbench.models.resolve",
    "export_to": "workbench.tuning.other_caches.export",
    "find_patterns": "workbench.tuning.patterns",
    "load_ipython_extension": "workbench.notebook.magics.registration",
    "needs_history": "workbench.conversation.gate",
    "pollution": "workbench.tuning.pollution",
    "recheck": "workbench.agent.saved_traces",
    "tool": "workbench.agent.tools.decorator",
    "train_gate": "workbench.conversation.gate_training",
    "tune": "workbench.tuning.tune",
    "tune_agent": "workbench.tuning.agent",
    "unload_ipython_extension": "workbench.notebook.magics.registration",
    "warm": "workbench.tuning.warm",
    "wrap_openai": "workbench.integrations.openai_client",
}
# `from workbench import *` must work without LangChain, and has no use for IPython's hooks.
_NOT_IN_STAR_IMPORT = {"LangChainCache", "load_ipython_extension", "unload_ipython_extension"}
__all__ = sorted(_MODULES.keys() - _NOT_IN_STAR_IMPORT)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'workbench' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def _open_exported_bias(file: str) -> Any:
    from workbench.attention.biased_model import biased_model

    return biased_model(file)


# The model layer may not import the attention lab, so it is given the lab's loader here.
register_model_file((".yaml", ".yml"), _open_exported_bias)
