"""Filling a cache ahead of its users, from a log."""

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

_FEWEST_SESSIONS = 3  # fewer would put one person's words into the settings
_LIKELY = 0.3
_USUAL_ANSWER = 500  # tokens
_MOST_FAILURES = 3


@dataclass(repr=False)
class Warming:
    """`covered` is how many of the log's requests the cache would now answer, counting only the patterns reached."""

    requests: int
    patterns: int
    calls: int = 0
    stored: int = 0
    dollars: float = 0.0
    covered: int = 0
    follow_ups: int = 0
    problem: str | None = None

    def __repr__(self) -> str:
        learned = f" Learned {self.follow_ups:,} follow-ups." * bool(self.follow_ups)
        return (
            f"Stored {self.stored:,} answers in {self.calls:,} calls, for about ${self.dollars:,.4f}. The cache now "
            f"answers at least {self.covered:,} of the log's {self.requests:,} requests, which fall into "
            f"{self.patterns:,} patterns.{learned}{f' The last problem: {self.problem}' if self.problem else ''}"
        )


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
    """Fetch the answers that would serve most of a log, within `calls` and `dollars`.

    A pattern is the questions that one answer would serve, by the cache's own decision. With `follow_ups`, the
    cache's settings also learn which question tends to follow which within a session.
    """
    if not (isinstance(calls, int) and calls >= 0) or not (dollars is None or dollars >= 0):
        raise InputError("the budget should be a whole number of calls, and dollars that are not negative")
    rows = read_log(log, columns, sessions=follow_ups)
    heads = _heads(cache, rows)
    done = Warming(len(rows), len(set(heads)))
    if follow_ups:
        follows = _follows(cache, rows, heads)
        cache.configure(**{"prefetch.follows": follows})
        done.follow_ups = len(follows)
    source = Upstream.of(answer_fn, scope, cache.config.chat)
    price = cache.config.chat.price
    longest = (source.scope.get("params") or {}).get("max_tokens")
    dearest, failures = 0.0, 0
    for question, count in progress(Counter(heads).most_common(), "Warming"):
        found, would_store = cache.preview(question, answer_fn, **scope)
        if not would_store:
            done.covered += count * found.hit
            continue
        asked = estimate_tokens(f"{source.scope.get('system') or ''}{question}")
        expected = max(dearest, price(asked, longest or (0 if dearest else _USUAL_ANSWER)))
        if done.calls >= calls or (dollars is not None and done.dollars + expected > dollars):
            break
        done.calls += 1
        try:
            result = cache.fill(question, answer_fn, **scope)
        except Exception as error:  # the answers so far are kept, and the report says what went wrong
            done.problem, failures = first_line(error), failures + 1
            if failures < _MOST_FAILURES:
                continue
            break
        spent, failures = price(*result.cost[1:]), 0
        done.dollars, dearest = done.dollars + spent, max(dearest, spent)
        done.stored, done.covered = done.stored + result.stored, done.covered + count * result.stored
        done.problem = done.problem if result.stored else result.not_stored or result.reason
    return done


def _heads(cache: SemanticCache, rows: list[LoggedQuestion]) -> list[str]:
    """For each request, the question whose answer would serve it. The commonest wordings are stored first."""
    settings, embedders = cache.config.cache, cache.decider.embedders
    texts = [text for text, _ in Counter(row.text for row in rows).most_common()]
    log = progress([LoggedQuestion(text, None) for text in texts], "Finding patterns")
    outcomes = replay_log(Decider(settings, embedders), log, EmbeddedQuestions(texts, embedders, settings))
    head = {row.asked: row.stored if row.hit and row.stored else row.asked for row in outcomes.rows}
    return [head[row.text] for row in rows]


def _follows(cache: SemanticCache, rows: list[LoggedQuestion], heads: list[str]) -> dict[str, str]:
    sessions: dict[str | None, list[str]] = defaultdict(list)
    for row, head in zip(rows, heads, strict=True):
        sessions[row.group].append(head)
    asked = Counter(head for session in sessions.values() for head in set(session))
    steps = Counter(step for session in sessions.values() for step in dict.fromkeys(pairwise(session)))
    decider, follows = cache.decider, dict[str, str]()
    for (first, then), count in steps.most_common():
        general = not any(
            decider.policy.keys(text).keys or decider.policy.matching_policy(text, "never") for text in (first, then)
        )
        if first != then and general and count >= max(_FEWEST_SESSIONS, _LIKELY * asked[first]):
            follows.setdefault(first, then)
    return follows
