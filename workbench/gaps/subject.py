"""What is measured: a chat model, a user's function or an agent, under a configuration."""

import inspect
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

from workbench._core.progress import progress
from workbench.agent.agent import Agent
from workbench.cache.cache import SemanticCache
from workbench.cache.upstream import ScopedFunction
from workbench.config.root import Config
from workbench.conversation.conversation import Conversation
from workbench.conversation.live_facts import Lookup
from workbench.conversation.prompt import ContextBuilder, PromptContext
from workbench.errors import InputError, ModelError, WorkbenchError, first_line
from workbench.gaps.probe import CaseResult
from workbench.models.answer_match import AnswerMatcher
from workbench.models.answer_similarity import text_of
from workbench.models.chat import ChatModel, Message, build_messages, estimate_usage, generate_answer
from workbench.models.embedder import Embedders
from workbench.models.local import LocalModel
from workbench.models.resolve import chat_model
from workbench.models.streaming import pieces_of
from workbench.tracing import Span

BATCH = 8
_ANSWER_TOKENS = 64  # for a local model whose settings give no length
_MOST_OPENING_ERRORS = 16  # A subject that fails this often before its first reply is not asked further.
_PASSAGES = ("passages", "contexts", "context", "sources", "documents", "source_documents")


class SubjectPrompt(NamedTuple):
    question: str
    history: Sequence[Message] = ()
    user: str | None = None


class Retrieved(NamedTuple):
    source: str
    text: str


class Reply(NamedTuple):
    """`passages` is None if the subject does not show what it retrieved. `reasoning` leads to the answer.

    `error` names the exception that the subject raised instead of answering.
    """

    text: str
    seconds: float = 0.0
    dollars: float = 0.0
    passages: list[Retrieved] | None = None
    reasoning: str = ""
    error: str | None = None


class Subject:
    """Prompts go through the configuration's gate and live facts, as they do in production."""

    def __init__(
        self, target: Any, config: Config, lookups: Mapping[str, Lookup], cache: SemanticCache | None = None
    ) -> None:
        self.config, self.embedders, self.cache = config, Embedders(config.cache.embedders), cache
        self._contexts = ContextBuilder(config.conversation, lookups, self.embedders.one)
        self.agent = target if isinstance(target, Agent) else None
        self._function: Any = None if self.agent else _function_of_the_question(target)
        self.model: ChatModel | None = None
        self.matcher = AnswerMatcher(self.embedders, config.cache.entailment)
        self.spoke = False
        self.errors: list[CaseResult] = []
        self._has_replied = False
        self._first_exception: Exception | None = None
        if not (self.agent or self._function):
            named = config.chat.changed({"model": target}) if isinstance(target, str) else target
            self.model = chat_model(config.chat if target is None else named)
        self.params = {"max_tokens": _ANSWER_TOKENS} if isinstance(self.model, LocalModel) else dict[str, Any]()
        self.params |= config.chat.params
        self.name = self.model.name if self.model else getattr(target, "__name__", type(target).__name__)
        self._is_callable = callable(target)
        self.identity = self.name if self.model and not self._is_callable else _identity(target)

    def together(self, prompts: Sequence[SubjectPrompt], k: int = 0) -> list[Reply]:
        """Ask the prompts as one batch, or side by side. With `k`, an agent also shows its best passages.

        An exception of the subject becomes a reply with an `error`, and is added to `errors`.

        Raises:
            ModelError: If the model cannot be loaded, or the subject has failed on all of its first prompts.
        """
        if self.model:
            self.model.prepare()
        replies = self._together(prompts, k)
        for prompt, reply in zip(prompts, replies, strict=True):
            if reply.error:
                self.errors.append(CaseResult(prompt.question, "", f"error: {reply.error}"))
        self.spoke = self.spoke or any(reply.text for reply in replies)
        self._has_replied = self._has_replied or any(not reply.error for reply in replies)
        if len(self.errors) >= _MOST_OPENING_ERRORS:
            self.raise_if_broken()
        return replies

    def raise_if_broken(self) -> None:
        """Raise the subject's first exception if it has raised one on every prompt so far."""
        error = self._first_exception
        if error is None or self._has_replied:
            return
        if isinstance(error, WorkbenchError):
            raise error
        raise ModelError(f"{self.name} failed: {type(error).__name__}: {first_line(error)}") from error

    def _together(self, prompts: Sequence[SubjectPrompt], k: int) -> list[Reply]:
        if len(prompts) == 1:
            return [self._attempt(prompts[0], k)]
        if self.model and not self.cache:
            try:
                return self._batch(self.model, prompts)
            except Exception as error:  # A batch fails as a whole, so each prompt is asked again alone.
                replies = [self._attempt(prompt, k) for prompt in prompts]
                if not any(reply.error for reply in replies):
                    finding = f"error in a batch, which was then asked again: {_described(error)}"
                    self.errors.append(CaseResult(prompts[0].question, "", finding))
                return replies
        with ThreadPoolExecutor(len(prompts)) as pool:
            return list(pool.map(lambda prompt: self._attempt(prompt, k), prompts))

    def _attempt(self, prompt: SubjectPrompt, k: int) -> Reply:
        try:
            return self._batch(self.model, [prompt])[0] if self.model and not self.cache else self._one(prompt, k)
        except Exception as error:  # The subject is the user's code or model, and may raise anything.
            self._first_exception = self._first_exception or error
            return Reply("", error=_described(error))

    def all(self, prompts: Sequence[SubjectPrompt], doing: str) -> list[Reply]:
        """As fast as is safe: users' own code may not bear threads."""
        size = (
            BATCH if self.model and not self.cache and (self.model.remote or isinstance(self.model, LocalModel)) else 1
        )
        groups = [prompts[at : at + size] for at in range(0, len(prompts), size)]
        replies = [reply for group in progress(groups, doing) for reply in self.together(group)]
        self.raise_if_broken()
        return replies

    def _context(self, prompt: SubjectPrompt) -> PromptContext:
        return self._contexts.build(
            prompt.question, PromptContext(self.config.chat.system, prompt.history), None, Span("")
        )

    def _batch(self, model: ChatModel, prompts: Sequence[SubjectPrompt]) -> list[Reply]:
        started = perf_counter()
        answers = model.batch([build_messages(one.question, *self._context(one)[:2]) for one in prompts], self.params)
        price, seconds = self.config.chat.price, perf_counter() - started
        paid = not isinstance(model, LocalModel)
        return [
            Reply(text.strip(), seconds, paid * price(used.input_tokens, used.output_tokens)) for text, used in answers
        ]

    def _one(self, prompt: SubjectPrompt, k: int) -> Reply:
        if self.agent:
            return _from_agent(self.agent, prompt, k)
        started, question = perf_counter(), prompt.question
        if self.cache:
            scope: Any = {"history": prompt.history, "system": self.config.chat.system, "params": self.params}
            # The subject is one model for the whole probe, even if it is a function whose variables change.
            source = self.model if self.model and not self._is_callable else ScopedFunction(self._answer_in_scope)
            returned = self.cache.ask(question, source, **scope, model=self.name).answer
        else:
            returned = self._call(question, *self._context(prompt)[:2])
        answer, passages = _split(returned)
        used = estimate_usage([{"content": question}, *({"content": one.text} for one in passages or ())], answer)
        return Reply(
            answer, perf_counter() - started, self.config.chat.price(used.input_tokens, used.output_tokens), passages
        )

    def _answer_in_scope(self, question: str, scope: Mapping[str, Any]) -> Any:
        system = scope.get("system")
        history = scope.get("history")
        if self.model:
            return generate_answer(self.model, build_messages(question, system, history), self.params)[0]
        return self._call(question, system, history)

    def _call(self, question: str, system: str | None, history: Sequence[Message] | None) -> Any:
        """What the function has no parameter for is written before the question."""
        function, named = self._function, _parameters(self._function)
        given = {name: value for name, value in (("system", system), ("history", list(history or ()))) if name in named}
        told = build_messages(question, None if "system" in given else system, None if "history" in given else history)
        text = "\n".join(f"{one['role'].capitalize()}: {one['content']}" for one in told) if told[1:] else question
        pieces = list(pieces_of(function(text, **given)))
        return pieces[0] if len(pieces) == 1 else "".join(piece for piece in pieces if isinstance(piece, str))


def _described(error: Exception) -> str:
    return f"{type(error).__name__}: {first_line(error)}"


def _identity(target: Any) -> str:
    """Identify a function, object or agent as a model. Changes to the data that it reads do not change the result.

    A function is known by its qualified name, and a lambda also by its code. Strings that configure it count too, so
    that `make_bot("small")` and `make_bot("large")` are two models.
    """
    if isinstance(target, Agent):
        return f"agent of {sorted(source.path for source in target.settings.sources)}"
    if isinstance(target, partial):
        settings = [one for one in (*target.args, *target.keywords.values()) if isinstance(one, str)]
        return f"{_identity(target.func)} {settings}"
    if inspect.ismethod(target):
        return f"{_identity(target.__self__)} {target.__name__}"
    if not inspect.isfunction(target):
        names = (getattr(target, attribute, None) for attribute in ("model", "model_name", "model_id", "name"))
        return f"{type(target).__module__}.{type(target).__qualname__} {[one for one in names if isinstance(one, str)]}"
    bound = list(target.__defaults__ or ())
    for cell in target.__closure__ or ():
        with suppress(ValueError):  # The variable has no value yet.
            bound.append(cell.cell_contents)
    parts = [f"{target.__module__}.{target.__qualname__}", *(one for one in bound if isinstance(one, str))]
    if target.__name__ == "<lambda>":
        code = target.__code__
        constants = [one for one in code.co_consts if isinstance(one, str | int | float)]
        parts.append(f"{code.co_code.hex()} {code.co_names} {constants}")
    return " ".join(parts)


def _parameters(function: Any) -> list[str]:
    with suppress(ValueError, TypeError):
        return list(inspect.signature(function).parameters)
    return []


def _function_of_the_question(target: Any) -> Any:
    """None for what `chat_model` takes. A function whose first parameter is `messages` is a chat model."""
    if target is None or isinstance(target, str | ChatModel):
        return None
    function = target if callable(target) else getattr(target, "invoke", None)
    if not callable(function):
        raise InputError(f"expected a chat model, a function or an agent, not a {type(target).__name__}")
    return None if _parameters(function)[:1] == ["messages"] else function


def _split(returned: Any) -> tuple[str, list[Retrieved] | None]:
    """A function shows its passages by returning (answer, passages), or a dict with `answer` and `passages`."""
    found = None
    if isinstance(returned, Mapping) and "answer" in returned:
        returned, found = returned["answer"], next((returned[name] for name in _PASSAGES if name in returned), None)
    elif isinstance(returned, tuple) and len(returned) == 2:
        returned, found = returned
    answer = "" if returned is None else text_of(getattr(returned, "content", returned)).strip()
    return answer, None if found is None else list(map(_retrieved, [found] if isinstance(found, str) else found))


def _retrieved(passage: Any) -> Retrieved:
    if isinstance(passage, Mapping):
        return Retrieved(str(passage.get("source", "")), str(passage.get("text", "")))
    if isinstance(passage, tuple) and len(passage) == 2:
        return Retrieved(*map(str, passage))
    source = getattr(passage, "source", None) or getattr(passage, "metadata", {}).get("source", "")
    return Retrieved(str(source), str(getattr(passage, "text", None) or getattr(passage, "page_content", passage)))


def _from_agent(agent: Agent, prompt: SubjectPrompt, k: int) -> Reply:
    """Nothing is cached or recorded. A verdict that is not verified is no answer."""
    chat = Conversation(user=prompt.user) if prompt.history else None
    for question, answer in zip(prompt.history[::2], prompt.history[1::2], strict=False):
        if chat:
            chat.add(question["content"], answer["content"])
    started = perf_counter()
    verdict = agent.pipeline(prompt.question, prompt.user, {}, chat=chat).verdict()
    seconds = perf_counter() - started
    found = (
        [Retrieved(one.source, one.text) for one in agent.search(prompt.question, k, user=prompt.user)] if k else None
    )
    steps = " ".join(one.hop[2] if one.hop else one.quote for one in verdict.evidence)
    return Reply(verdict.answer or "", seconds, verdict.trace.total("dollars"), found, steps)
