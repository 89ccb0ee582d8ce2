"""`Gaps`: the probes and golden sets of one subject, and their report."""

import copy
import datetime
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import TYPE_CHECKING, Any, Self

from workbench._core.progress import progress
from workbench.agent.agent import Agent
from workbench.attention.examples import GraphExample, read_examples
from workbench.cache.cache import SemanticCache
from workbench.cache.scope import digest
from workbench.config.loading import CACHE_SECTIONS, SUFFIXES, config_of, read_config
from workbench.config.root import Config
from workbench.conversation.live_facts import Lookup, with_fact
from workbench.errors import InputError
from workbench.gaps import bleed, determinism, drift, hops
from workbench.gaps.cases import built_in, check_count, name_of, questions_of
from workbench.gaps.golden import GoldenComparison, alone, compared, scored
from workbench.gaps.judge import judged
from workbench.gaps.probe import ProbeResult
from workbench.gaps.report import GapReport, alert_of, read_probes
from workbench.gaps.subject import Reply, Subject
from workbench.gaps.traffic import traffic
from workbench.models.resolve import chat_model
from workbench.tuning.agent import read_questions
from workbench.tuning.labels import read_log

if TYPE_CHECKING:
    from workbench.attention.bias import Bias
    from workbench.attention.lab import AttentionLab

Pathlike = str | os.PathLike[str]
_MOST_EARLIER_RUNS = 50


def _is_settings(subject: Any) -> bool:
    return isinstance(subject, str | os.PathLike) and (
        Path(subject).suffix.lower() in SUFFIXES or Path(subject, "agent.yaml").is_file()
    )


def _is_same_model(earlier: ProbeResult, probe: ProbeResult) -> bool:
    """A run of an earlier release has only the subject's name, which does not tell two lambdas or agents apart."""
    if earlier.model:
        return earlier.model == probe.model
    name = probe.subject.partition(", ")[0]
    return name not in ("<lambda>", "Agent", "partial") and name == earlier.subject.partition(", ")[0]


class Gaps:
    """`subject` is a chat model or its name, a function, an agent, a YAML file or pack, or None for the configured
    model.

    Runs are kept in `folder`, and a drift is measured against the last run of the same model that raised no alert.
    With a `baseline`, a saved report, every probe is compared with that. A YAML file may name Python code only with
    `trust_code`. Further keywords change settings.
    """

    def __init__(
        self,
        subject: Any = None,
        config: Config | Pathlike | None = None,
        *,
        folder: Pathlike = ".semcache/_gaps",
        baseline: Pathlike | None = None,
        trust_code: bool = False,
        **settings: Any,
    ) -> None:
        self.label = Path(subject).name if _is_settings(subject) else ""
        if self.label:
            is_pack = Path(subject).is_dir()
            file = Path(subject, "agent.yaml") if is_pack else Path(subject)
            config = read_config(file, trust_code=trust_code or is_pack, sections=[*CACHE_SECTIONS, "agent"])
            if config.agent:
                subject = Agent(Path(subject), trust_code=trust_code)
            else:
                subject = str(file) if config.attention else None
        start = config_of(config, trust_code=trust_code)
        self._trust_code = trust_code
        self.target, self.config, self.folder = subject, start.with_settings(settings), Path(folder)
        self.lookups, self.report = dict[str, Lookup](), GapReport()
        self._baseline = GapReport(read_probes(baseline)).latest if baseline else None

    @property
    def is_agent(self) -> bool:
        return isinstance(self.target, Agent)

    def changed(self, **settings: Any) -> Self:
        """The same under other settings, such as a remedy. Its probes go into the same report."""
        other = copy.copy(self)
        other.config, other.lookups = self.config.with_settings(settings), dict(self.lookups)
        return other

    def live_fact(
        self, name: str, lookup: Lookup, triggers: str | Iterable[str] = (), source: str | None = None
    ) -> None:
        """As `SemanticCache.live_fact`."""
        self.config = with_fact(self.config, name, lookup, triggers, source)
        self.lookups[name] = lookup

    def determinism(self, prompts: Any = None, *, runs: int = 10, most: int = 20, cached: bool = False) -> ProbeResult:
        """With `cached`, through an empty cache that has these settings."""
        check_count("runs", runs, 2)
        check_count("most", most)
        texts = built_in()["prompts"][:most] if prompts is None else questions_of(prompts, most)
        if not cached:
            return self._kept(self._measured(determinism.determinism, texts, runs), prompts)
        with TemporaryDirectory() as scratch, SemanticCache(scratch, self.config) as cache:
            cache.lookups.update(self.lookups)
            return self._kept(self._measured(determinism.determinism, texts, runs, cache=cache), prompts, "the cache")

    def bleed(self, questions: Any = None, *, most: int = 100) -> ProbeResult:
        """`questions` have to stand alone."""
        check_count("most", most)
        own = None if questions is None else questions_of(questions, most)
        return self._kept(self._measured(bleed.bleed, own, most), questions)

    def drift(self, glossary: Any) -> ProbeResult:
        """A file, DataFrame or rows with `term` or `question`, `answer`, and optionally `date` and `outdated`."""
        items = drift.read_glossary(glossary, datetime.date.today())
        subject = self._subject()
        return self._kept(replace(drift.drift(subject, items), errors=subject.errors), glossary)

    def hops(
        self,
        examples: Any,
        *,
        graph: Any = None,
        most: int = 50,
        lab: "AttentionLab | None" = None,
        bias: "Bias | None" = None,
    ) -> ProbeResult:
        """Examples as for `AttentionLab.fit`. With a `lab`, that answers, under `bias` or its own."""
        check_count("most", most)
        read = read_examples(examples, graph)[:most]
        if lab is None:
            subject = self._subject()
            return self._kept(replace(hops.hops(hops.asking_of(subject), read), errors=subject.errors), examples)

        def one(example: GraphExample, question: str) -> Reply:
            started, text = perf_counter(), example.text if example.prose else None
            return Reply(
                lab.answer(question, example.graph, bias=bias or lab.bias, text=text).text, perf_counter() - started
            )

        found = hops.hops(lambda asked: [one(*row[:2]) for row in progress(asked, "Asking hops")], read)
        return self._kept(
            replace(found, subject=f"{lab.name} in the lab" + ", with a bias" * bool(bias or lab.bias)), examples
        )

    def golden(self, questions: Any, *, k: int = 5) -> ProbeResult:
        """Score this subject alone on a golden set.

        Args:
            questions: A file, DataFrame or rows with `question`, `answer`, and optionally `sources` and `user`.
            k: How many retrieved passages count.

        Returns:
            A probe whose score is the share of right answers. Its `figures` have the shares of wrong and of unsure
            answers, and `failed` lists those questions.

        Raises:
            InputError: If the set cannot be read.
            ModelError: If the subject raises an exception on every question.
        """
        check_count("k", k)
        subject = self._subject()
        probe = alone(scored(subject, read_questions(questions), k), k, self.config.gaps)
        return self._kept(replace(probe, errors=subject.errors), questions)

    def compare(self, questions: Any, new: Any, *, k: int = 5, judge: Any = None, log: Any = None) -> GoldenComparison:
        """This subject, as the old one, against `new` on a golden set: `question`, `answer`, and optionally `sources`
        and `user`. `new` is a subject or a `Gaps`. `log` is real traffic to hold the set against."""
        check_count("k", k)
        other = (
            new if isinstance(new, Gaps) else Gaps(new, self.config, folder=self.folder, trust_code=self._trust_code)
        )
        other.lookups = self.lookups | other.lookups
        rows, real = read_questions(questions), None if log is None else [row.text for row in read_log(log)]
        old_subject = self._subject()
        new_subject = other._subject()
        old_results = scored(old_subject, rows, k)
        new_results = scored(new_subject, rows, k)
        cases = [
            (one.question, one.answer, before.reply.text, after.reply.text)
            for one, before, after in zip(rows, old_results, new_results, strict=True)
        ]
        # The limits on correctness are those of the subject that they judge.
        limits = self.config.gaps.model_copy(update={"correctness": other.config.gaps.correctness})
        self.report.comparison = replace(
            compared((old_subject.name, new_subject.name), old_results, new_results, k, limits),
            judged=judged(chat_model(judge), cases) if judge else None,
            traffic=traffic([one.question for one in rows], real, self.config) if real else None,
        )
        return self.report.comparison

    def _measured(
        self, probe: Callable[..., ProbeResult], *given: Any, cache: SemanticCache | None = None
    ) -> ProbeResult:
        """Silence is perfectly steady, and never bleeds."""
        found = probe(subject := self._subject(cache), *given)
        if not subject.spoke:
            raise InputError(
                f"{subject.name} gave no answer at all, so there is nothing to measure: give questions that it answers"
            )
        return replace(found, errors=subject.errors)

    def _subject(self, cache: SemanticCache | None = None) -> Subject:
        subject = Subject(self.target, self.config, self.lookups, cache)
        subject.name = self.label or subject.name
        return subject

    def _kept(self, probe: ProbeResult, source: Any, remedy: str = "") -> ProbeResult:
        """With its alert, in the report, and on disk."""
        context, params = self.config.conversation, self.config.chat.params
        used = [
            remedy,
            "the gate" * bool(context.gate),
            "live facts" * bool(context.facts),
            *(f"{a}={b}" for a, b in params.items()),
        ]
        used = [] if self.is_agent else used  # an agent writes its own prompts
        subject = self._subject()
        probe = replace(
            probe,
            source=name_of(source),
            subject=probe.subject or ", ".join(filter(None, [subject.name, *used])),
            model=digest(subject.identity).hex()[:16],
        )
        series = f"{probe.name}-{digest(probe.source).hex()[:8]}"
        facts = dict(probe.facts)
        before = self._baseline.get(probe.name) if self._baseline else None
        if probe.name == "drift":
            if before and not _is_same_model(before, probe):
                facts["baseline"] = f"not compared, because it measured another model ({before.subject})"
                before = None
            earlier = self._earlier_runs(series, probe)
            if earlier:
                facts["earlier runs"] = ", ".join(f"{run.score:.0%} on {day}" for day, run in earlier[-5:])
            if self._baseline is None:
                before = next((run for _, run in reversed(earlier) if not run.alert), None)
        probe = replace(probe, alert=alert_of(probe, self.config.gaps, before, self._baseline is not None))
        GapReport([probe]).save(
            self.folder / f"{series}-{datetime.datetime.now(datetime.UTC):%Y-%m-%dT%H-%M-%S.%f}.json"
        )
        probe = replace(probe, facts=facts)
        self.report.probes.append(probe)
        return probe

    def _earlier_runs(self, series: str, probe: ProbeResult) -> list[tuple[str, ProbeResult]]:
        """Return the day and the result of the latest saved runs of the same model, the oldest first."""
        newest_first = sorted(self.folder.glob(f"{series}-*.json"), reverse=True)
        runs = ((file.stem[-26:-16], read_probes(file)[0]) for file in newest_first)
        same_model = ((day, run) for day, run in runs if _is_same_model(run, probe))
        return list(islice(same_model, _MOST_EARLIER_RUNS))[::-1]

    def __repr__(self) -> str:
        return f"<Gaps of {self._subject().name}>"
