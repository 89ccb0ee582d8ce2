"""`Gaps`, which runs probes and golden sets on one model, function or agent, and collects them in a report."""

import copy
import datetime
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Self

from workbench.agent.agent import Agent
from workbench.attention.examples import read_examples
from workbench.cache.cache import SemanticCache
from workbench.cache.scope import digest
from workbench.config.loading import CACHE_SECTIONS, SUFFIXES, config_of, read_config
from workbench.config.root import Config
from workbench.conversation.live_facts import Lookup, with_fact
from workbench.errors import InputError
from workbench.gaps.alerts import probe_alert
from workbench.gaps.bleed import measure_bleed
from workbench.gaps.cases import built_in_cases, check_count, distinct_questions, source_name
from workbench.gaps.determinism import measure_determinism
from workbench.gaps.drift import measure_drift, read_glossary
from workbench.gaps.golden import GoldenComparison, compare_results, score_golden_set, summarise_results
from workbench.gaps.hops import ask_lab, ask_subject, measure_hops
from workbench.gaps.judge import JudgeCase, judge_answers
from workbench.gaps.probe import ProbeResult
from workbench.gaps.report import GapReport, Pathlike, read_probes
from workbench.gaps.subject import Subject
from workbench.gaps.traffic import compare_with_traffic
from workbench.models.resolve import chat_model
from workbench.tuning.agent import read_questions
from workbench.tuning.labels import read_log

if TYPE_CHECKING:
    from workbench.attention.bias import Bias
    from workbench.attention.lab import AttentionLab

_MAX_EARLIER_RUNS = 50
_EARLIER_RUNS_SHOWN = 5


def _is_settings_path(subject: Any) -> bool:
    """Whether the subject is the path of a settings file or of a pack."""
    if not isinstance(subject, str | os.PathLike):
        return False
    return Path(subject).suffix.lower() in SUFFIXES or Path(subject, "agent.yaml").is_file()


def _load_subject(path: Path, trust_code: bool) -> tuple[Any, Config]:
    """Return the subject that a settings file or pack describes, and its settings. None means its chat model."""
    is_pack = path.is_dir()
    file = path / "agent.yaml" if is_pack else path
    config = read_config(file, trust_code=trust_code or is_pack, sections=[*CACHE_SECTIONS, "agent"])
    if config.agent:
        return Agent(path, trust_code=trust_code), config
    if config.attention:
        return str(file), config
    return None, config


def _is_same_model(earlier: ProbeResult, probe: ProbeResult) -> bool:
    """A run of an earlier release has only the subject's name, which does not tell two lambdas or agents apart."""
    if earlier.model:
        return earlier.model == probe.model
    name = probe.subject.partition(", ")[0]
    return name not in ("<lambda>", "Agent", "partial") and name == earlier.subject.partition(", ")[0]


class Gaps:
    """Measure where a model, a function or an agent fails.

    Each method runs one probe, returns its result, and adds it to `report`. An exception from the subject costs only
    its own case. Each probe raises ModelError if the subject fails on every prompt, or on its first 16.

    Args:
        subject: A chat model or its name, a function, an agent, a YAML file or a pack. None selects the chat model of
            the configuration.
        config: The settings, or the path of their file. A subject that is a YAML file or a pack brings its own.
        folder: Where each run is saved. Drift is measured against the last run of the same model without an alert.
        baseline: A report that was saved as JSON. Every probe is then compared with it.
        trust_code: Whether a YAML file may name Python code to run.
        **settings: Changes to single settings, such as `gate=True`.

    Attributes:
        report: All results so far.
        label: The name under which the report shows the subject. If it is empty, the subject's own name is used.

    Raises:
        InputError: If a file cannot be read.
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
        self.label = ""
        if _is_settings_path(subject):
            self.label = Path(subject).name
            subject, config = _load_subject(Path(subject), trust_code)
        self.target = subject
        self.config = config_of(config, trust_code=trust_code).with_settings(settings)
        self.folder = Path(folder)
        self.lookups: dict[str, Lookup] = {}
        self.report = GapReport()
        self._trust_code = trust_code
        self._baseline = GapReport(read_probes(baseline)).latest if baseline else None

    @property
    def is_agent(self) -> bool:
        """Whether the subject is an agent."""
        return isinstance(self.target, Agent)

    def changed(self, **settings: Any) -> Self:
        """Return a copy with changed settings, such as `gate=True`. Its results go into the same report."""
        other = copy.copy(self)
        other.config = self.config.with_settings(settings)
        other.lookups = dict(self.lookups)
        return other

    def live_fact(
        self, name: str, lookup: Lookup, triggers: str | Iterable[str] = (), source: str | None = None
    ) -> None:
        """Add a live fact to the subject's prompts, as `SemanticCache.live_fact` does.

        Args:
            name: The name of the fact.
            lookup: A function that takes the question and returns the fact's current value.
            triggers: The words in a question that cause the lookup.
            source: Where the value comes from. The prompt shows this next to the value.
        """
        self.config = with_fact(self.config, name, lookup, triggers, source)
        self.lookups[name] = lookup

    def determinism(self, prompts: Any = None, *, runs: int = 10, most: int = 20, cached: bool = False) -> ProbeResult:
        """Ask the same prompts many times, alone and in batches.

        Args:
            prompts: A file, DataFrame or list of prompts. None selects built-in ones.
            runs: How often each prompt is asked. It is at least 2.
            most: The largest number of prompts to use.
            cached: Whether to ask through an empty cache that has these settings.

        Returns:
            A result whose score is the share of answers that equal their prompt's most common answer.

        Raises:
            InputError: If the prompts cannot be read, or the subject gives only empty answers.
        """
        check_count("runs", runs, 2)
        check_count("most", most)
        texts = built_in_cases()["prompts"][:most] if prompts is None else distinct_questions(prompts, most)
        measure = partial(measure_determinism, prompts=texts, runs=runs)
        if not cached:
            return self._record(self._measure_answers(measure), prompts)
        with TemporaryDirectory() as cache_folder, SemanticCache(cache_folder, self.config) as cache:
            cache.lookups.update(self.lookups)
            return self._record(self._measure_answers(measure, cache), prompts, cached=True)

    def bleed(self, questions: Any = None, *, most: int = 100) -> ProbeResult:
        """Ask questions with and without an unrelated history or passage.

        Args:
            questions: A file, DataFrame or list of questions that need no context. None selects built-in ones.
            most: The largest number of questions to use.

        Returns:
            A result whose score is the share of answers that the context affected. Lower is better.

        Raises:
            InputError: If the questions cannot be read, or the subject gives only empty answers.
        """
        check_count("most", most)
        texts = None if questions is None else distinct_questions(questions, most)
        return self._record(self._measure_answers(partial(measure_bleed, questions=texts, limit=most)), questions)

    def drift(self, glossary: Any) -> ProbeResult:
        """Ask about terms and facts whose answers change over time.

        Args:
            glossary: A file, DataFrame or rows with `term` or `question`, `answer`, and optionally `date` and
                `outdated`.

        Returns:
            A result whose score is the share of terms that got their current answer. `failed` lists the others.

        Raises:
            InputError: If the glossary cannot be read, or a row is incomplete or ambiguous.
        """
        items = read_glossary(glossary, datetime.date.today())
        subject = self._subject()
        probe = measure_drift(subject, items)
        return self._record(replace(probe, errors=subject.errors), glossary)

    def hops(
        self,
        examples: Any,
        *,
        graph: Any = None,
        most: int = 50,
        lab: "AttentionLab | None" = None,
        bias: "Bias | None" = None,
    ) -> ProbeResult:
        """Ask multi-hop questions, each hop alone and then the whole question.

        Args:
            examples: A file, DataFrame or rows with `question`, `triples` and `answer`, as for `AttentionLab.fit`.
            graph: The graph for examples that have no triples.
            most: The largest number of examples to use.
            lab: An attention lab that answers in place of the subject.
            bias: The bias under which the lab answers. None selects the lab's own.

        Returns:
            A result whose score is the share of whole questions answered correctly. `chains` shows each failing hop.

        Raises:
            InputError: If the examples cannot be read, or a graph has no path to its example's answer.
        """
        check_count("most", most)
        selected = read_examples(examples, graph)[:most]
        if lab is None:
            subject = self._subject()
            probe = measure_hops(partial(ask_subject, subject), selected)
            return self._record(replace(probe, errors=subject.errors), examples)
        bias = bias or lab.bias
        probe = measure_hops(partial(ask_lab, lab, bias), selected)
        name = f"{lab.name} in the lab, with a bias" if bias else f"{lab.name} in the lab"
        return self._record(replace(probe, subject=name), examples)

    def golden(self, questions: Any, *, k: int = 5) -> ProbeResult:
        """Score this subject alone on a golden set.

        Args:
            questions: A file, DataFrame or rows with `question`, `answer`, and optionally `sources` and `user`.
            k: How many retrieved passages count.

        Returns:
            A result whose score is the share of right answers. Its `figures` have the shares of wrong and of unsure
            answers, and `failed` lists those questions.

        Raises:
            InputError: If the set cannot be read.
            ModelError: If the subject raises an exception on every question.
        """
        check_count("k", k)
        subject = self._subject()
        probe = summarise_results(score_golden_set(subject, read_questions(questions), k), k, self.config.gaps)
        return self._record(replace(probe, errors=subject.errors), questions)

    def compare(self, questions: Any, new: Any, *, k: int = 5, judge: Any = None, log: Any = None) -> GoldenComparison:
        """Compare this subject, as the old one, with a new one on a golden set.

        Args:
            questions: A file, DataFrame or rows with `question`, `answer`, and optionally `sources` and `user`.
            new: The new subject, or a `Gaps` that has it.
            k: How many retrieved passages count.
            judge: A chat model, or its name, that says which of two answers it prefers.
            log: Real questions. The result then shows which kinds the golden set has too few or too many of.

        Returns:
            The change in each metric, the questions that got worse, and an alert for each regression.

        Raises:
            InputError: If the set or the log cannot be read.
        """
        check_count("k", k)
        if not isinstance(new, Gaps):
            new = Gaps(new, self.config, folder=self.folder, trust_code=self._trust_code)
        new.lookups = self.lookups | new.lookups
        golden = read_questions(questions)
        logged_questions = [] if log is None else [row.text for row in read_log(log)]
        old_subject = self._subject()
        new_subject = new._subject()
        old_results = score_golden_set(old_subject, golden, k)
        new_results = score_golden_set(new_subject, golden, k)

        # The limit on correctness applies to the new subject, so it comes from that subject's settings.
        limits = self.config.gaps.model_copy(update={"correctness": new.config.gaps.correctness})
        comparison = compare_results((old_subject.name, new_subject.name), old_results, new_results, k, limits)
        if judge:
            cases = [
                JudgeCase(labelled.question, labelled.answer, before.reply.text, after.reply.text)
                for labelled, before, after in zip(golden, old_results, new_results, strict=True)
            ]
            comparison = replace(comparison, judged=judge_answers(chat_model(judge), cases))
        if logged_questions:
            traffic = compare_with_traffic([labelled.question for labelled in golden], logged_questions, self.config)
            comparison = replace(comparison, traffic=traffic)
        self.report.comparison = comparison
        return comparison

    def _measure_answers(
        self, measure: Callable[[Subject], ProbeResult], cache: SemanticCache | None = None
    ) -> ProbeResult:
        """Run a probe that empty answers would pass, and refuse a subject that gives only empty answers."""
        subject = self._subject(cache)
        probe = measure(subject)
        if not subject.has_answered:
            raise InputError(
                f"{subject.name} gave no answer at all, so there is nothing to measure: give questions that it answers"
            )
        return replace(probe, errors=subject.errors)

    def _subject(self, cache: SemanticCache | None = None) -> Subject:
        subject = Subject(self.target, self.config, self.lookups, cache)
        subject.name = self.label or subject.name
        return subject

    def _describe(self, subject: Subject, cached: bool) -> str:
        """Return the subject's name, followed by the settings that affect its answers."""
        if self.is_agent:  # An agent writes its own prompts, so these settings do not apply.
            return subject.name
        parts = [subject.name]
        if cached:
            parts.append("the cache")
        if self.config.conversation.gate:
            parts.append("the gate")
        if self.config.conversation.facts:
            parts.append("live facts")
        parts += [f"{name}={value}" for name, value in self.config.chat.params.items()]
        return ", ".join(parts)

    def _record(self, probe: ProbeResult, source: Any, cached: bool = False) -> ProbeResult:
        """Compare a result with earlier runs, set its alert, save it in the folder, and add it to the report."""
        subject = self._subject()
        probe = replace(
            probe,
            source=source_name(source),
            subject=probe.subject or self._describe(subject, cached),
            model=digest(subject.identity).hex()[:16],
        )
        series = f"{probe.name}-{digest(probe.source).hex()[:8]}"
        facts = dict(probe.facts)
        reference = self._baseline.get(probe.name) if self._baseline else None
        if probe.name == "drift":
            if reference and not _is_same_model(reference, probe):
                facts["baseline"] = f"not compared, because it measured another model ({reference.subject})"
                reference = None
            earlier = self._earlier_runs(series, probe)
            if earlier:
                scores = [f"{run.score:.0%} on {day}" for day, run in earlier[-_EARLIER_RUNS_SHOWN:]]
                facts["earlier runs"] = ", ".join(scores)
            if self._baseline is None:
                reference = next((run for _, run in reversed(earlier) if not run.alert), None)
        alert = probe_alert(probe, self.config.gaps, reference, is_baseline=self._baseline is not None)
        probe = replace(probe, alert=alert)

        now = datetime.datetime.now(datetime.UTC)
        GapReport([probe]).save(self.folder / f"{series}-{now:%Y-%m-%dT%H-%M-%S.%f}.json")
        probe = replace(probe, facts=facts)
        self.report.probes.append(probe)
        return probe

    def _earlier_runs(self, series: str, probe: ProbeResult) -> list[tuple[str, ProbeResult]]:
        """Return the day and the result of the latest saved runs of the same model, the oldest first."""
        newest_first = sorted(self.folder.glob(f"{series}-*.json"), reverse=True)
        runs = ((file.stem.removeprefix(f"{series}-").partition("T")[0], read_probes(file)[0]) for file in newest_first)
        same_model = ((day, run) for day, run in runs if _is_same_model(run, probe))
        return list(islice(same_model, _MAX_EARLIER_RUNS))[::-1]

    def __repr__(self) -> str:
        return f"<Gaps of {self._subject().name}>"
