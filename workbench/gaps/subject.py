"""The subject of a probe: one interface for asking a chat model, a user's function or an agent."""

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

BATCH_SIZE = 8
_DEFAULT_MAX_TOKENS = 64  # This limits a local model whose settings give no `max_tokens`.
_MAX_INITIAL_ERRORS = 16  # A subject that fails this often before its first reply is not asked further.
# A function that returns a dict may put its passages under any of these keys.
_PASSAGE_KEYS = ("passages", "contexts", "context", "sources", "documents", "source_documents")


class SubjectPrompt(NamedTuple):
    """A question, with the earlier messages and the user who asks it."""

    question: str
    history: Sequence[Message] = ()
    user: str | None = None


class RetrievedPassage(NamedTuple):
    """A passage that the subject retrieved, with the name of its file."""

    source: str
    text: str


class SubjectReply(NamedTuple):
    """The subject's reply to one prompt.

    Attributes:
        text: The answer. It is empty if there is none.
        seconds: How long the answer took.
        dollars: What it cost.
        passages: What the subject retrieved, or None if it does not show that.
        reasoning: The evidence from which an agent reached its answer.
        error: The exception that the subject raised instead of answering, or None.
    """

    text: str
    seconds: float = 0.0
    dollars: float = 0.0
    passages: list[RetrievedPassage] | None = None
    reasoning: str = ""
    error: str | None = None


class Subject:
    """A chat model, function or agent under test.

    Prompts go through the context gate and the live facts of the configuration, as they do in production.

    Attributes:
        name: The name that reports show.
        identity: A text that is the same for all runs of the same model.
        agent: The subject if it is an agent, and otherwise None.
        model: The subject if it is a chat model, and otherwise None.
        params: The generation parameters.
        has_answered: Whether any reply so far had text.
        errors: The exceptions that the subject has raised so far.
    """

    def __init__(
        self, target: Any, config: Config, lookups: Mapping[str, Lookup], cache: SemanticCache | None = None
    ) -> None:
        self.config = config
        self.cache = cache
        self.embedders = Embedders(config.cache.embedders)
        self.matcher = AnswerMatcher(self.embedders, config.cache.entailment)
        self._contexts = ContextBuilder(config.conversation, lookups, self.embedders.one)

        self.agent = target if isinstance(target, Agent) else None
        self._function: Any = None if self.agent else _question_function(target)
        self.model = None if self.agent or self._function else _resolve_model(target, config)
        self.params: dict[str, Any] = {"max_tokens": _DEFAULT_MAX_TOKENS} if isinstance(self.model, LocalModel) else {}
        self.params |= config.chat.params
        self.name = self.model.name if self.model else getattr(target, "__name__", type(target).__name__)
        self._is_callable = callable(target)
        self.identity = self.name if self.model and not self._is_callable else _identity(target)

        self.has_answered = False
        self.errors: list[CaseResult] = []
        self._has_succeeded = False
        self._first_exception: Exception | None = None

    def ask_batch(self, prompts: Sequence[SubjectPrompt], k: int = 0) -> list[SubjectReply]:
        """Ask the prompts as one batch, or in parallel threads. An agent also returns its `k` best passages.

        An exception of the subject becomes a reply with an `error`, and is added to `errors`.

        Raises:
            ModelError: If the model cannot be loaded, or the subject has failed on all of its first prompts.
        """
        if self.model:
            self.model.prepare()
        replies = self._ask_concurrently(prompts, k)
        for prompt, reply in zip(prompts, replies, strict=True):
            if reply.error:
                self.errors.append(CaseResult(prompt.question, "", f"error: {reply.error}"))
        self.has_answered = self.has_answered or any(reply.text for reply in replies)
        self._has_succeeded = self._has_succeeded or any(not reply.error for reply in replies)
        if len(self.errors) >= _MAX_INITIAL_ERRORS:
            self.raise_if_broken()
        return replies

    def raise_if_broken(self) -> None:
        """Raise the subject's first exception if it has raised one on every prompt so far."""
        error = self._first_exception
        if error is None or self._has_succeeded:
            return
        if isinstance(error, WorkbenchError):
            raise error
        raise ModelError(f"{self.name} failed: {type(error).__name__}: {first_line(error)}") from error

    def _ask_concurrently(self, prompts: Sequence[SubjectPrompt], k: int) -> list[SubjectReply]:
        if len(prompts) == 1:
            return [self._try_ask(prompts[0], k)]
        if self.model and not self.cache:
            try:
                return self._ask_model(self.model, prompts)
            except Exception as error:  # A batch fails as a whole, so each prompt is asked again alone.
                replies = [self._try_ask(prompt, k) for prompt in prompts]
                if not any(reply.error for reply in replies):
                    finding = f"error in a batch, which was then asked again: {_describe_error(error)}"
                    self.errors.append(CaseResult(prompts[0].question, "", finding))
                return replies
        with ThreadPoolExecutor(len(prompts)) as pool:
            return list(pool.map(lambda prompt: self._try_ask(prompt, k), prompts))

    def _try_ask(self, prompt: SubjectPrompt, k: int) -> SubjectReply:
        try:
            if self.model and not self.cache:
                return self._ask_model(self.model, [prompt])[0]
            return self._ask_one(prompt, k)
        except Exception as error:  # The subject is the user's code or model, and may raise anything.
            self._first_exception = self._first_exception or error
            return SubjectReply("", error=_describe_error(error))

    def ask_all(self, prompts: Sequence[SubjectPrompt], description: str) -> list[SubjectReply]:
        """Ask all prompts under a progress bar, in batches where that is safe. It raises what `ask_batch` raises."""
        # A user's own code may not be thread-safe, so it gets one prompt at a time.
        can_batch = self.model and not self.cache and (self.model.remote or isinstance(self.model, LocalModel))
        size = BATCH_SIZE if can_batch else 1
        batches = [prompts[start : start + size] for start in range(0, len(prompts), size)]
        replies = []
        for batch in progress(batches, description):
            replies += self.ask_batch(batch)
        self.raise_if_broken()
        return replies

    def _context(self, prompt: SubjectPrompt) -> PromptContext:
        """Return the system prompt and the history after the context gate and the live facts were applied."""
        context = PromptContext(self.config.chat.system, prompt.history)
        return self._contexts.build(prompt.question, context, None, Span(""))

    def _ask_model(self, model: ChatModel, prompts: Sequence[SubjectPrompt]) -> list[SubjectReply]:
        started = perf_counter()
        conversations = []
        for prompt in prompts:
            context = self._context(prompt)
            conversations.append(build_messages(prompt.question, context.system, context.history))
        answers = model.batch(conversations, self.params)
        seconds = perf_counter() - started
        replies = []
        for text, usage in answers:
            dollars = self.config.chat.price(usage.input_tokens, usage.output_tokens)
            replies.append(SubjectReply(text.strip(), seconds, 0.0 if isinstance(model, LocalModel) else dollars))
        return replies

    def _ask_one(self, prompt: SubjectPrompt, k: int) -> SubjectReply:
        """Ask an agent, a function, or any subject that stands behind a cache."""
        if self.agent:
            return _ask_agent(self.agent, prompt, k)
        started = perf_counter()
        if self.cache:
            scope: Any = {"history": prompt.history, "system": self.config.chat.system, "params": self.params}
            # The subject is one model for the whole probe, even if it is a function whose variables change.
            source = self.model if self.model and not self._is_callable else ScopedFunction(self._answer_in_scope)
            returned = self.cache.ask(prompt.question, source, **scope, model=self.name).answer
        else:
            context = self._context(prompt)
            returned = self._call_function(prompt.question, context.system, context.history)
        answer, passages = _split_result(returned)
        inputs = [prompt.question, *(passage.text for passage in passages or ())]
        usage = estimate_usage([{"content": text} for text in inputs], answer)
        dollars = self.config.chat.price(usage.input_tokens, usage.output_tokens)
        return SubjectReply(answer, perf_counter() - started, dollars, passages)

    def _answer_in_scope(self, question: str, scope: Mapping[str, Any]) -> Any:
        system = scope.get("system")
        history = scope.get("history")
        if self.model:
            return generate_answer(self.model, build_messages(question, system, history), self.params)[0]
        return self._call_function(question, system, history)

    def _call_function(self, question: str, system: str | None, history: Sequence[Message] | None) -> Any:
        """Call the user's function. If it has no `system` or `history` parameter, that text precedes the question."""
        parameters = _parameters(self._function)
        arguments: dict[str, Any] = {}
        if "system" in parameters:
            arguments["system"] = system
            system = None
        if "history" in parameters:
            arguments["history"] = list(history or ())
            history = None
        messages = build_messages(question, system, history)
        text = question
        if len(messages) > 1:
            text = "\n".join(f"{message['role'].capitalize()}: {message['content']}" for message in messages)
        pieces = list(pieces_of(self._function(text, **arguments)))
        return pieces[0] if len(pieces) == 1 else "".join(piece for piece in pieces if isinstance(piece, str))


def _resolve_model(target: Any, config: Config) -> ChatModel:
    """Return the configured model for None, that model under another name for a string, or else the target."""
    if target is None:
        return chat_model(config.chat)
    if isinstance(target, str):
        return chat_model(config.chat.changed({"model": target}))
    return chat_model(target)


def _describe_error(error: Exception) -> str:
    return f"{type(error).__name__}: {first_line(error)}"


def _identity(target: Any) -> str:
    """Identify a function, object or agent as a model. Changes to the data that it reads do not change the result.

    A function is known by its qualified name, and a lambda also by its code. Strings that configure it count too, so
    that `make_bot("small")` and `make_bot("large")` are two models.
    """
    if isinstance(target, Agent):
        return f"agent of {sorted(source.path for source in target.settings.sources)}"
    if isinstance(target, partial):
        settings = [value for value in (*target.args, *target.keywords.values()) if isinstance(value, str)]
        return f"{_identity(target.func)} {settings}"
    if inspect.ismethod(target):
        return f"{_identity(target.__self__)} {target.__name__}"
    if not inspect.isfunction(target):
        values = (getattr(target, attribute, None) for attribute in ("model", "model_name", "model_id", "name"))
        names = [value for value in values if isinstance(value, str)]
        return f"{type(target).__module__}.{type(target).__qualname__} {names}"
    bound_values = list(target.__defaults__ or ())
    for cell in target.__closure__ or ():
        with suppress(ValueError):  # The variable has no value yet.
            bound_values.append(cell.cell_contents)
    parts = [f"{target.__module__}.{target.__qualname__}", *(value for value in bound_values if isinstance(value, str))]
    if target.__name__ == "<lambda>":
        code = target.__code__
        constants = [value for value in code.co_consts if isinstance(value, str | int | float)]
        parts.append(f"{code.co_code.hex()} {code.co_names} {constants}")
    return " ".join(parts)


def _parameters(function: Any) -> list[str]:
    with suppress(ValueError, TypeError):
        return list(inspect.signature(function).parameters)
    return []


def _question_function(target: Any) -> Any:
    """Return the function to call with each question, or None if the target is a chat model.

    A function whose first parameter is `messages` counts as a chat model.
    """
    if target is None or isinstance(target, str | ChatModel):
        return None
    function = target if callable(target) else getattr(target, "invoke", None)
    if not callable(function):
        raise InputError(f"expected a chat model, a function or an agent, not a {type(target).__name__}")
    return None if _parameters(function)[:1] == ["messages"] else function


def _split_result(returned: Any) -> tuple[str, list[RetrievedPassage] | None]:
    """Split what a function returned: an answer, (answer, passages), or a dict with `answer` and `passages`."""
    answer = returned
    passages = None
    if isinstance(returned, Mapping) and "answer" in returned:
        answer = returned["answer"]
        passages = next((returned[key] for key in _PASSAGE_KEYS if key in returned), None)
    elif isinstance(returned, tuple) and len(returned) == 2:
        answer, passages = returned
    text = "" if answer is None else text_of(getattr(answer, "content", answer)).strip()
    if passages is None:
        return text, None
    if isinstance(passages, str):
        passages = [passages]
    return text, [_to_passage(passage) for passage in passages]


def _to_passage(passage: Any) -> RetrievedPassage:
    """Read a passage from a dict, a (source, text) pair, a LangChain document or plain text."""
    if isinstance(passage, Mapping):
        return RetrievedPassage(str(passage.get("source", "")), str(passage.get("text", "")))
    if isinstance(passage, tuple) and len(passage) == 2:
        return RetrievedPassage(*map(str, passage))
    source = getattr(passage, "source", None) or getattr(passage, "metadata", {}).get("source", "")
    return RetrievedPassage(
        str(source), str(getattr(passage, "text", None) or getattr(passage, "page_content", passage))
    )


def _ask_agent(agent: Agent, prompt: SubjectPrompt, k: int) -> SubjectReply:
    """Ask an agent without using its cache or its records. A verdict that is not verified counts as no answer."""
    chat = None
    if prompt.history:
        chat = Conversation(user=prompt.user)
        for question, answer in zip(prompt.history[::2], prompt.history[1::2], strict=False):
            chat.add(question["content"], answer["content"])
    started = perf_counter()
    verdict = agent.pipeline(prompt.question, prompt.user, {}, chat=chat).verdict()
    seconds = perf_counter() - started
    passages = None
    if k:
        hits = agent.search(prompt.question, k, user=prompt.user)
        passages = [RetrievedPassage(hit.source, hit.text) for hit in hits]
    reasoning = " ".join(evidence.hop[2] if evidence.hop else evidence.quote for evidence in verdict.evidence)
    return SubjectReply(verdict.answer or "", seconds, verdict.trace.total("dollars"), passages, reasoning)
