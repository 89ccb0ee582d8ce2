"""Warming a cache: fetching the answers to a log's commonest questions before users ask them."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Unpack

from workbench._core.progress import progress
from workbench.cache.cache import SemanticCache
from workbench.cache.decision import Decider
from workbench.cache.request import PutArguments
from workbench.cache.upstream import AnswerSource, Upstream
from workbench.errors import InputError, first_line
from workbench.models.chat import estimate_tokens
from workbench.tuning.labels import LoggedQuestion, read_log
from workbench.tuning.replay import EmbeddedQuestions, replay_log

_MIN_FOLLOW_UP_SESSIONS = 3  # Fewer would put one person's words into the settings.
_MIN_FOLLOW_UP_SHARE = 0.3
_TYPICAL_ANSWER_TOKENS = 500
_MAX_FAILURES_IN_A_ROW = 3


@dataclass(repr=False)
class Warming:
    """The result of `warm`.

    Attributes:
        requests: How many requests the log has.
        patterns: How many distinct answers those requests need.
        calls: How many answers were requested.
        stored: How many answers were stored.
        dollars: The estimated cost.
        covered: How many of the requests the cache now answers. Patterns beyond the budget are not counted.
        follow_ups: How many follow-up questions were learned.
        problem: Why the last answer that was not stored was not, if there was one.
    """

    requests: int
    patterns: int
    calls: int = 0
    stored: int = 0
    dollars: float = 0.0
    covered: int = 0
    follow_ups: int = 0
    problem: str | None = None

    def __repr__(self) -> str:
        text = (
            f"Stored {self.stored:,} answers in {self.calls:,} calls, for about ${self.dollars:,.4f}. The cache now "
            f"answers at least {self.covered:,} of the log's {self.requests:,} requests, which fall into "
            f"{self.patterns:,} patterns."
        )
        if self.follow_ups:
            text += f" Learned {self.follow_ups:,} follow-ups."
        if self.problem:
            text += f" The last problem: {self.problem}"
        return text


def warm(
    cache: SemanticCache,
    log: Any,
    answer_fn: AnswerSource = None,
    *,
    calls: int = 100,
    dollars: float | None = None,
    follow_ups: bool = False,
    columns: Mapping[str, str] | str | None = None,
    **scope: Unpack[PutArguments],
) -> Warming:
    """Fetch and store the answers that would serve the most requests of a log, within a budget.

    Questions that one answer would serve, by the cache's own decision, form a pattern and cost one call.

    Args:
        cache: The cache to fill.
        log: A path, a DataFrame or a list of questions.
        answer_fn: A function of the question or a chat model, as in `ask`. The default is the configured model.
        calls: The maximum number of answers to fetch.
        dollars: The maximum cost, at the configured prices.
        follow_ups: Whether to learn which question tends to follow which, and set `prefetch.follows`. The log then
            needs a session column.
        columns: The columns as "text=NAME,group=NAME", where the group is the session. Common names need none.
        **scope: The keywords of `put`, such as `user` and `ttl`.

    Returns:
        A report. A failed call is recorded in its `problem`, and three failures in a row end the run.

    Raises:
        InputError: The budget is invalid, or the log cannot be read.
    """
    if not (isinstance(calls, int) and calls >= 0) or not (dollars is None or dollars >= 0):
        raise InputError("the budget should be a whole number of calls, and dollars that are not negative")
    rows = read_log(log, columns, sessions=follow_ups)
    representatives = _representatives(cache, rows)
    report = Warming(requests=len(rows), patterns=len(set(representatives)))
    if follow_ups:
        follows = _learn_follow_ups(cache, rows, representatives)
        cache.configure(**{"prefetch.follows": follows})
        report.follow_ups = len(follows)

    upstream = Upstream.of(answer_fn, scope, cache.config.chat)
    system = upstream.scope.get("system") or ""
    max_tokens = (upstream.scope.get("params") or {}).get("max_tokens")
    price = cache.config.chat.price
    highest_cost = 0.0
    failures_in_a_row = 0
    for question, request_count in progress(Counter(representatives).most_common(), "Warming"):
        lookup, would_store = cache.preview(question, answer_fn, **scope)
        if not would_store:
            if lookup.hit:
                report.covered += request_count
            continue

        # Until a real cost is known, the answer is assumed to have a typical length.
        assumed_answer_tokens = 0 if highest_cost else _TYPICAL_ANSWER_TOKENS
        estimated_cost = price(estimate_tokens(f"{system}{question}"), max_tokens or assumed_answer_tokens)
        is_too_expensive = dollars is not None and report.dollars + max(highest_cost, estimated_cost) > dollars
        if report.calls >= calls or is_too_expensive:
            break

        report.calls += 1
        try:
            result = cache.fill(question, answer_fn, **scope)
        except Exception as error:  # The answers so far are kept, and the report says what went wrong.
            report.problem = first_line(error)
            failures_in_a_row += 1
            if failures_in_a_row >= _MAX_FAILURES_IN_A_ROW:
                break
            continue
        failures_in_a_row = 0
        _, input_tokens, output_tokens = result.cost
        cost = price(input_tokens, output_tokens)
        report.dollars += cost
        highest_cost = max(highest_cost, cost)
        if result.stored:
            report.stored += 1
            report.covered += request_count
        else:
            report.problem = result.not_stored or result.reason
    return report


def _representatives(cache: SemanticCache, rows: list[LoggedQuestion]) -> list[str]:
    """Return for each request the question whose answer would serve it. The commonest wordings are stored first."""
    settings = cache.config.cache
    embedders = cache.decider.embedders
    texts = [text for text, _ in Counter(row.text for row in rows).most_common()]
    log = progress([LoggedQuestion(text, None) for text in texts], "Finding patterns")
    outcomes = replay_log(Decider(settings, embedders), log, EmbeddedQuestions(texts, embedders, settings))
    answered_by = {outcome.asked: outcome.stored for outcome in outcomes.rows if outcome.hit}
    return [answered_by.get(row.text) or row.text for row in rows]


def _learn_follow_ups(cache: SemanticCache, rows: list[LoggedQuestion], representatives: list[str]) -> dict[str, str]:
    """Return for each question the one that most often follows it within a session, if that is often enough."""
    sessions: dict[str | None, list[str]] = defaultdict(list)
    for row, question in zip(rows, representatives, strict=True):
        sessions[row.group].append(question)
    sessions_with_question = Counter[str]()
    sessions_with_step = Counter[tuple[str, str]]()
    for session in sessions.values():
        sessions_with_question.update(set(session))
        sessions_with_step.update(list(dict.fromkeys(pairwise(session))))

    policy = cache.decider.policy

    def is_private(question: str) -> bool:
        return bool(policy.keys(question).keys or policy.matching_policy(question, "never"))

    follows: dict[str, str] = {}
    for (question, follow_up), count in sessions_with_step.most_common():
        is_frequent = count >= max(_MIN_FOLLOW_UP_SESSIONS, _MIN_FOLLOW_UP_SHARE * sessions_with_question[question])
        if is_frequent and question != follow_up and not is_private(question) and not is_private(follow_up):
            follows.setdefault(question, follow_up)
    return follows
