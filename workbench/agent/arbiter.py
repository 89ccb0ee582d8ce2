"""The arbiter: it ranks the values that checked claims give, and decides by rules whether the answer is verified.

No model runs here. The reasons that users read under "manual_review" are written in this module.
"""

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

from workbench._core.expressions import evaluate
from workbench.agent.evidence import Claim, Evidence, Finding, Value, format_value
from workbench.agent.verification import has_stale_inputs, parse_value, same_clause, spellings
from workbench.config.agent import PLACEHOLDER, ArbiterSettings, EvidenceRequirement, Intent
from workbench.errors import InputError
from workbench.text.normalize import has_chinese, narrow, simplified

# A claim with less confidence than this is a guess. It neither supports nor contests a value.
MIN_CONFIDENCE = 0.4
# This is part of the key of a cached verdict. Raise it whenever the same sources could lead to another verdict.
RULES_VERSION = 2

# What a low factor of a reader's confidence means.
_CAUSES = {
    "relevance": "the passage may be about something else",
    "coverage": "the passage lacks many words of the question",
    "names": "the passage lacks a name or number of the question",
    "conditions": "the passage lacks a condition of the question",
    "one thing": "the question compares things",
    "answerable": "the passage may not contain the answer",
    "span": "it is unclear which words of the passage are the answer",
    "sentence": "the sentence may be about something else",
    "readers agree": "the reading models chose different words",
    "checker agrees": "the checking model gives another answer",
    "names the cell": "the question does not clearly name one cell of the table",
    "one cell": "several cells of the table fit the question",
}

# What the user can do next.
_REVIEW_THE_ANSWER = "Read the quote, then accept or overturn the proposed answer"
_FIND_A_SOURCE = "Reword the question, or add a source that answers it"
_ADD_A_CURRENT_SOURCE = "Add a source that is valid today"
_CHOOSE_A_SOURCE = "Correct the wrong source, or give the right one more authority"


class Objection(NamedTuple):
    """Why a fact or a conclusion is not verified.

    Attributes:
        problem: What happened, in plain words and without scores.
        advice: What the user can do next.
        detail: The numbers behind the problem, if there are any.
    """

    problem: str
    advice: str
    detail: str | None = None


@dataclass(frozen=True, slots=True)
class CandidateValue:
    """One possible value of a fact, with the claims that give it, strongest first.

    Attributes:
        authority: The lowest authority in the strongest claim's evidence.
        score: The strongest claim's freshness times its confidence.
        date: The earliest date in the strongest claim's evidence.
    """

    value: Value
    claims: tuple[Claim, ...]
    authority: float
    score: float
    date: datetime.date | None

    @property
    def finding(self) -> Finding:
        """The strongest claim's finding."""
        return self.claims[0].finding

    @property
    def dated_by_owner(self) -> bool:
        """Whether the date was declared with the source, and not by the document about itself."""
        return any(evidence.dated_by_owner and evidence.date == self.date for evidence in self.finding.evidence)


@dataclass(frozen=True, slots=True)
class ResolvedFact:
    """The arbiter's decision on one of the facts that an intent requires.

    Attributes:
        candidates: The possible values, best first. The first one is verified unless there is an objection.
        unverified: The claims that passed the checks but support no candidate, such as guesses, expired text and
            the closest passage. They are shown to a reviewer.
    """

    name: str
    candidates: tuple[CandidateValue, ...]
    objection: Objection | None
    unverified: tuple[Claim, ...] = ()

    @property
    def value(self) -> Value:
        """The value of the best candidate, or None if there is no candidate."""
        return self.candidates[0].value if self.candidates else None

    @property
    def problem(self) -> str | None:
        """Why the fact is not verified, or None if it is."""
        return self.objection.problem if self.objection else None

    @property
    def detail(self) -> str | None:
        """The numbers behind the problem, if there are any."""
        return self.objection.detail if self.objection else None


class ArbiterDecision(NamedTuple):
    """The answer that the best candidates give. It is verified only if there is no objection."""

    answer: str | None
    objection: Objection | None
    facts: dict[str, ResolvedFact]


class LocationDispute(NamedTuple):
    """The tools that disagree about where a value is stated, and a description of the disagreement."""

    tools: set[str]
    description: str


# Deciding on the whole answer.


def arbitrate(
    intent: Intent, known: Mapping[str, Value], claims: Sequence[Claim], settings: ArbiterSettings
) -> ArbiterDecision:
    """Resolve each fact that an intent requires, and draw the intent's conclusion from them.

    Args:
        intent: The intent of the question.
        known: The slots, `question`, `user` and `today`.
        claims: The checked claims of all tools.
        settings: The threshold, the margin and the half-life.

    Raises:
        InputError: `today` is not a date.
    """
    today = known["today"]
    if not isinstance(today, datetime.date):
        raise InputError("the day of the verdict is missing")
    requirements = intent.needs()
    values = dict(known)
    facts: dict[str, ResolvedFact] = {}
    for name, requirement in requirements.items():
        current = [_reject_if_stale(claim, values) for claim in claims if claim.fact == name]
        facts[name] = resolve_fact(name, current, requirement, today, settings)
        values[name] = facts[name].value

    for name, requirement in requirements.items():
        other = requirement.apart_from
        if other and not facts[name].objection and _sources(facts[name]) <= _sources(facts[other]):
            same_source = Objection(f"it has to come from another source than {other}", "Add such a source")
            facts[name] = replace(facts[name], objection=same_source)

    objections = []
    for name, fact in facts.items():
        if fact.objection:
            objections.append(fact.objection if len(facts) == 1 else _with_fact_name(name, fact.objection))
    answer = None
    if all(fact.candidates for fact in facts.values()):
        answer, objection = _conclude(intent, values, list(facts))
        if objection:
            objections.append(objection)
    return ArbiterDecision(answer, _combine(objections), facts)


def fill_template(template: str, values: Mapping[str, Value]) -> str:
    """Replace each `{name}` in a template by its value. An unknown name stays as it is."""
    return PLACEHOLDER.sub(lambda match: format_value(values[match[1]]) if match[1] in values else match[0], template)


def _reject_if_stale(claim: Claim, values: Mapping[str, Value]) -> Claim:
    if any(has_stale_inputs(evidence, values) for evidence in claim.finding.evidence):
        return replace(claim, problem="the calculation started from other values")
    return claim


def _sources(fact: ResolvedFact) -> set[str]:
    """Return the sources that state the fact's best value."""
    if not fact.candidates:
        return set()
    return {claim.finding.evidence[-1].source for claim in fact.candidates[0].claims}


def _with_fact_name(name: str, objection: Objection) -> Objection:
    detail = f"{name}: {objection.detail}" if objection.detail else None
    return Objection(f"{name}: {objection.problem}", objection.advice, detail)


def _combine(objections: Sequence[Objection]) -> Objection | None:
    """List all problems, and give the advice for the first, since the later ones often follow from it."""
    if not objections:
        return None
    problems = "; ".join(objection.problem for objection in objections)
    details = "; ".join(objection.detail for objection in objections if objection.detail)
    return Objection(problems, objections[0].advice, details or None)


def _conclude(
    intent: Intent, values: Mapping[str, Value], fact_names: list[str]
) -> tuple[str | None, Objection | None]:
    """Return the answer of the first conclusion whose condition holds, and any objection to it."""
    if not intent.conclusions:
        name = "answer" if "answer" in fact_names else fact_names[0]
        return format_value(values[name]), None
    for conclusion in intent.conclusions:
        try:
            holds = evaluate(conclusion.condition or "true", values)
        except InputError as error:
            return None, Objection(str(error), f"Correct the conclusions of the intent {intent.name}")
        if not holds:
            continue
        template = conclusion.answer
        if conclusion.answer_zh and has_chinese(format_value(values["question"])):
            template = conclusion.answer_zh
        answer = fill_template(template, values)
        if conclusion.review:
            return answer, Objection("the rules require a person to confirm this conclusion", _REVIEW_THE_ANSWER)
        return answer, None
    return None, Objection("no conclusion fits these facts", f"Add one to the intent {intent.name}")


# Deciding on one fact.


def resolve_fact(
    name: str,
    claims: Sequence[Claim],
    requirement: EvidenceRequirement,
    today: datetime.date,
    settings: ArbiterSettings,
) -> ResolvedFact:
    """Rank the values that the claims give for one fact, and say why the first is not verified if it is not."""
    about_fact = [claim for claim in claims if claim.fact == name]
    valid = [claim for claim in about_fact if not claim.problem]
    with_role = [claim for claim in valid if requirement.role in (None, claim.finding.evidence[-1].role)]
    usable = []
    unverified = []
    for claim in with_role:
        if claim.finding.confidence >= MIN_CONFIDENCE and not _why_not_in_force(claim, today):
            usable.append(claim)
        else:
            unverified.append(claim)

    candidates = _rank_candidates(usable, requirement, today, settings)
    if candidates:
        objection = _object_to_leader(candidates, usable, requirement, settings)
    elif valid and not with_role:
        problem = f"the evidence has to come from a source with the role {requirement.role}"
        objection = Objection(problem, "Add such a source, or declare the role with the source")
    else:
        objection = _why_no_candidate(about_fact, with_role, today)
    return ResolvedFact(name, tuple(candidates), objection, tuple(unverified))


def freshness(evidence: Evidence, today: datetime.date, half_life_days: float) -> float:
    """Return a number that starts at 1 on the source's date and halves with each half-life.

    It is 0 before that date. It stays at 1 if the source is timeless or has no date.
    """
    if evidence.date is None:
        return 1.0
    age_days = (today - evidence.date).days
    if age_days < 0:
        return 0.0
    if evidence.timeless:
        return 1.0
    return float(0.5 ** (age_days / half_life_days))


def _comparison_key(value: Value) -> object:
    """Return a key that ignores case, spacing, script variant, outer punctuation and a leading article."""
    if not isinstance(value, str):
        return value
    words = simplified(narrow(value)).casefold().strip(" .,;\"'").split()
    if len(words) > 1 and words[0] in ("the", "a", "an"):
        words = words[1:]
    separator = "" if has_chinese(value) else " "
    return separator.join(words)


def _candidate_of(
    claim: Claim, requirement: EvidenceRequirement, today: datetime.date, settings: ArbiterSettings
) -> CandidateValue:
    """Score one claim. It has the lowest freshness and the lowest authority that any of its evidence has."""
    cited = tuple(
        replace(evidence, freshness=freshness(evidence, today, settings.half_life_days))
        for evidence in claim.finding.evidence
    )
    finding = replace(claim.finding, evidence=cited)
    value = parse_value(finding.value, requirement.kind)
    return CandidateValue(
        value=spellings(value, requirement)[0] if isinstance(value, str) else value,
        claims=(replace(claim, finding=finding),),
        authority=min(evidence.authority for evidence in cited),
        score=min(evidence.freshness for evidence in cited) * finding.confidence,
        date=min((evidence.date for evidence in cited if evidence.date), default=None),
    )


def _rank_candidates(
    claims: Sequence[Claim], requirement: EvidenceRequirement, today: datetime.date, settings: ArbiterSettings
) -> list[CandidateValue]:
    """Return one candidate for each distinct value, ordered by authority and then by score."""
    candidates = [_candidate_of(claim, requirement, today, settings) for claim in claims]
    # A source that is not yet in force has the score 0. It cannot outrank one that is, whatever its authority.
    candidates.sort(key=lambda candidate: (candidate.score == 0, -candidate.authority, -candidate.score))
    by_value: dict[object, CandidateValue] = {}
    for candidate in candidates:
        key = _comparison_key(candidate.value)
        if key in by_value:
            by_value[key] = replace(by_value[key], claims=by_value[key].claims + candidate.claims)
        else:
            by_value[key] = candidate
    return list(by_value.values())


def _object_to_leader(
    candidates: list[CandidateValue],
    claims: Sequence[Claim],
    requirement: EvidenceRequirement,
    settings: ArbiterSettings,
) -> Objection | None:
    """Return the first objection to the best candidate, or None if it is verified."""
    leader, *rivals = candidates
    if dispute := find_location_dispute(claims, requirement):
        return Objection(f"it is unclear where the answer is stated ({dispute.description})", _REVIEW_THE_ANSWER)
    for claim in leader.claims:
        # A copy that repeats a value does not undo the amendment to it in a source of the same authority.
        if claim.finding.evidence[-1].authority >= leader.authority and (amendment := _amendment(claim)):
            return Objection(amendment, _REVIEW_THE_ANSWER)
    if leader.finding.doubt:
        return Objection(leader.finding.doubt, _REVIEW_THE_ANSWER)
    for rival in rivals:
        if conflict := _conflict(leader, rival, settings):
            return conflict
    if leader.score == 0:
        return Objection(f"the source is not in force before {leader.date}", _ADD_A_CURRENT_SOURCE)
    if leader.score < settings.threshold:
        return _low_score(leader, settings)
    agreeing = len({claim.tool for claim in leader.claims})
    if agreeing < requirement.agree:
        problem = f"{requirement.agree} tools have to agree, and {agreeing} gave {_quoted(leader.value)}"
        return Objection(problem, _REVIEW_THE_ANSWER)
    return None


def _conflict(leader: CandidateValue, rival: CandidateValue, settings: ArbiterSettings) -> Objection | None:
    """Return why the leader does not beat a rival, or None if it does."""

    def conflict(remark: str = "", advice: str = _CHOOSE_A_SOURCE) -> Objection:
        problem = f"{_quoted(leader.value)} conflicts with {_quoted(rival.value)}{remark}"
        if rival.finding.doubt:
            problem += f" ({rival.finding.doubt})"
        detail = f"the scores are {leader.score:.2f} and {rival.score:.2f}, and the margin is {settings.margin:g}"
        return Objection(problem, advice, detail)

    if rival.score == 0:
        return None
    if leader.authority > rival.authority:
        missing = [term for term in leader.finding.missing if term not in rival.finding.missing]
        if missing:
            return conflict(f", and the source with more authority does not mention “{missing[0]}”", _REVIEW_THE_ANSWER)
        return None

    rival_confidence = rival.finding.confidence
    leader_is_newer = bool(leader.date and rival.date and leader.date > rival.date)
    # An undated source is not known to be newer than a dated one.
    rival_may_be_newer = rival.date is not None and not leader_is_newer and leader.date != rival.date
    if rival_may_be_newer and rival_confidence >= settings.threshold:
        return conflict()
    if leader.score - rival.score < settings.margin:
        return conflict()
    if leader_is_newer and leader.dated_by_owner:
        return None
    # Only a weak reading loses on confidence. Two clear statements conflict, whichever of them a model prefers.
    rival_is_weak = rival_confidence < settings.threshold - settings.margin
    if rival_is_weak and leader.finding.confidence - rival_confidence >= settings.margin:
        return None
    if leader_is_newer:
        remark = ", and the later date is stated only by the document itself"
        return conflict(remark, "If that date is right, declare it with the source")
    return conflict()


def _low_score(leader: CandidateValue, settings: ArbiterSettings) -> Objection:
    """Say whether weak evidence or an old source keeps the score under the threshold."""
    confidence = leader.finding.confidence
    oldest = min(leader.finding.evidence, key=lambda evidence: evidence.freshness)
    detail = (
        f"the score {leader.score:.2f} (confidence {confidence:.2f} × freshness {oldest.freshness:.2f}) "
        f"is under the threshold {settings.threshold:g}"
    )
    if confidence < settings.threshold:
        problem = _with_cause("the evidence is too weak to verify the answer", leader.finding)
        return Objection(problem, _REVIEW_THE_ANSWER, detail)
    problem = f"the source may be out of date: {oldest.place} is dated {oldest.date}"
    return Objection(problem, "Add a newer source, or declare this one timeless if it still holds", detail)


def _why_no_candidate(claims: Sequence[Claim], valid: Sequence[Claim], today: datetime.date) -> Objection:
    """Explain a fact with no usable claim. `valid` are those that passed the checks and have the required role."""
    if not claims:
        return Objection("no evidence was found", _FIND_A_SOURCE)
    rejected = [claim for claim in claims if claim.problem]
    for claim in rejected:
        if claim.finding.broke and claim.problem:
            return Objection(claim.problem, "Add a source that states it")
    best = max([*valid, *rejected], key=lambda claim: claim.finding.confidence)
    if best.problem:
        problem = f"the evidence from the tool {best.tool} was rejected: {best.problem}"
        return Objection(problem, "Check the source and the tool, then ask again")
    confidence = best.finding.confidence
    if confidence >= MIN_CONFIDENCE and (problem_of_date := _why_not_in_force(best, today)):
        return Objection(problem_of_date, _ADD_A_CURRENT_SOURCE)
    problem = best.finding.doubt or _with_cause("the evidence is too weak to propose an answer", best.finding)
    detail = f"the best confidence is {confidence:.2f}, and a proposal needs {MIN_CONFIDENCE:g}"
    return Objection(problem, _FIND_A_SOURCE, detail)


def _why_not_in_force(claim: Claim, today: datetime.date) -> str | None:
    """Return how the claim's own source says that the text does not hold today, or None."""
    for kind, quote, day in claim.notices:
        place = claim.finding.evidence[-1].place
        if kind == "obsolete":
            return f"{place} marks this text as obsolete (“{quote:.120}”)"
        if kind == "expiry" and day and day < today:
            return f"this text of {place} expired on {day} (“{quote:.120}”)"
        if kind == "start" and day and day > today:
            return f"this text of {place} is not in force before {day} (“{quote:.120}”)"
    return None


def _amendment(claim: Claim) -> str | None:
    """Return how the claim's own source changes the value elsewhere, or None."""
    for kind, quote, _ in claim.notices:
        if kind == "amendment":
            return f"{claim.finding.evidence[-1].place} changes {_quoted(claim.finding.value)} (“{quote:.120}”)"
    return None


def _with_cause(problem: str, finding: Finding) -> str:
    """Add what the lowest factor of a finding's confidence means, if that factor is a known one."""
    lowest = min(finding.factors, key=lambda name: finding.factors[name], default="")
    return f"{problem}: {_CAUSES[lowest]}" if lowest in _CAUSES else problem


def _quoted(value: Value) -> str:
    return f"“{format_value(value):.60}”"


# Agreement on the location.


def find_location_dispute(claims: Sequence[Claim], requirement: EvidenceRequirement) -> LocationDispute | None:
    """Find tools that disagree, with one another or with the source, about the page or clause of a value."""
    usable = [claim for claim in claims if not claim.problem and claim.finding.confidence >= MIN_CONFIDENCE]
    misplaced = [claim for claim in usable if claim.misplaced]
    if misplaced:
        return LocationDispute({claim.tool for claim in misplaced}, f"{misplaced[0].tool}: {misplaced[0].misplaced}")

    # The evidence is grouped by value and document, and then by tool.
    groups: dict[object, dict[str, list[Evidence]]] = {}
    for claim in usable:
        evidence = claim.finding.evidence[-1]
        value = parse_value(claim.finding.value, requirement.kind)
        key = (_comparison_key(spellings(value, requirement)[0]), evidence.source, evidence.row)
        groups.setdefault(key, {}).setdefault(claim.tool, []).append(evidence)
    for by_tool in groups.values():
        for tool, other_tool in combinations(by_tool, 2):
            quotes = by_tool[tool]
            other_quotes = by_tool[other_tool]
            if not any(_same_location(first, second) for first in quotes for second in other_quotes):
                description = f"{tool} found it in {quotes[0].place}, and {other_tool} in {other_quotes[0].place}"
                return LocationDispute({tool, other_tool}, description)
    return None


def _same_location(first: Evidence, second: Evidence) -> bool:
    """Return whether two quotes overlap, or are on the same page and not in different clauses."""
    if (first.start or 0) < (second.end or 0) and (second.start or 0) < (first.end or 0):
        return True
    if first.page != second.page:
        return False
    if first.clause and second.clause:
        return same_clause(first.clause, second.clause)
    return True
