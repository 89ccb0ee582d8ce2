"""From checked claims to a conclusion, by rules alone."""

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

from workbench._core.expressions import evaluate
from workbench.agent.evidence import Claim, Evidence, Finding, Value, format_value
from workbench.agent.verification import parse_value, same_clause, spellings, stale_inputs
from workbench.config.agent import PLACEHOLDER, ArbiterSettings, EvidenceRequirement, Intent
from workbench.errors import InputError
from workbench.text.normalize import has_chinese, narrow, simplified

# A claim with less confidence than this is a guess. It neither supports nor contests a value.
MIN_CONFIDENCE = 0.4
# Part of the key of a cached verdict. Raise it whenever the same sources could lead to another verdict.
RULES_VERSION = 2

# What a low factor of a reader's confidence means.
_CAUSES = {
    "relevance": "the passage may be about something else",
    "coverage": "the passage lacks many words of the question",
    "names": "the passage lacks a name or number of the question",
    "conditions": "the passage lacks a condition of the question",
    "one thing": "the question compares things",
    "answerable": "the reader doubts that the passage answers",
    "span": "the reader is unsure which words answer",
    "sentence": "the sentence may be about something else",
    "readers agree": "the readers point at different words",
    "checker agrees": "the checking model gives another answer",
    "names the cell": "the question does not clearly name one cell of the table",
    "one cell": "several cells of the table fit the question",
}


@dataclass(frozen=True, slots=True)
class CandidateValue:
    """One value and the claims for it, strongest first. `score` is that claim's freshness x confidence."""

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
        return any(one.dated_by_owner and one.date == self.date for one in self.finding.evidence)


@dataclass(frozen=True, slots=True)
class ResolvedFact:
    """Positions are ranked: the first one holds unless there is a `problem`.

    `unverified` has the claims that passed the checks and hold no position, such as guesses, expired text and the
    closest passage. A reviewer is shown them.
    """

    name: str
    candidates: tuple[CandidateValue, ...]
    problem: str | None
    unverified: tuple[Claim, ...] = ()

    @property
    def value(self) -> Value:
        return self.candidates[0].value if self.candidates else None


class ArbiterDecision(NamedTuple):
    """`answer` is what the leading positions give. It counts only if there is no `problem`."""

    answer: str | None
    problem: str | None
    facts: dict[str, ResolvedFact]


def freshness(evidence: Evidence, today: datetime.date, half_life: float) -> float:
    """Halves with each half-life since the declared date. Zero before that date; one if timeless or undated."""
    if evidence.date is None:
        return 1.0
    age = (today - evidence.date).days
    return 0.0 if age < 0 else 1.0 if evidence.timeless else float(0.5 ** (age / half_life))


def _identity(value: Value) -> object:
    if not isinstance(value, str):
        return value
    words = simplified(narrow(value)).casefold().strip(" .,;\"'").split()
    return ("" if has_chinese(value) else " ").join(words[words[:1] in (["the"], ["a"], ["an"]) and len(words) > 1 :])


def _position(claim: Claim, need: EvidenceRequirement, today: datetime.date, rules: ArbiterSettings) -> CandidateValue:
    """A chain of evidence is as fresh, and has as much authority, as its weakest link."""
    cited = [replace(one, freshness=freshness(one, today, rules.half_life_days)) for one in claim.finding.evidence]
    claim = replace(claim, finding=replace(claim.finding, evidence=tuple(cited)))
    value = parse_value(claim.finding.value, need.kind)
    return CandidateValue(
        spellings(value, need)[0] if isinstance(value, str) else value,
        (claim,),
        min(one.authority for one in cited),
        min(one.freshness for one in cited) * claim.finding.confidence,
        min((one.date for one in cited if one.date), default=None),
    )


def _positions(
    claims: Sequence[Claim], need: EvidenceRequirement, today: datetime.date, rules: ArbiterSettings
) -> list[CandidateValue]:
    singles = [_position(claim, need, today, rules) for claim in claims]
    # What is not yet in force cannot outrank what is, whatever its authority.
    singles.sort(key=lambda one: (one.score == 0, -one.authority, -one.score))
    merged: dict[object, CandidateValue] = {}
    for single in singles:
        first = merged.get(key := _identity(single.value))
        merged[key] = replace(first, claims=first.claims + single.claims) if first else single
    return list(merged.values())


def _same_place(one: Evidence, other: Evidence) -> bool:
    if (one.start or 0) < (other.end or 0) and (other.start or 0) < (one.end or 0):
        return True
    return one.page == other.page and (not (one.clause and other.clause) or same_clause(one.clause, other.clause))


def dispute(claims: Sequence[Claim], need: EvidenceRequirement) -> tuple[set[str], str] | None:
    """The tools that disagree about where a value stands, with one another or with the source, and how."""
    standing = [claim for claim in claims if not claim.problem and claim.finding.confidence >= MIN_CONFIDENCE]
    if wrong := [claim for claim in standing if claim.misplaced]:
        return {claim.tool for claim in wrong}, f"{wrong[0].tool}: {wrong[0].misplaced}"
    places: dict[object, dict[str, list[Evidence]]] = {}
    for claim in standing:
        last, value = claim.finding.evidence[-1], parse_value(claim.finding.value, need.kind)
        key = _identity(spellings(value, need)[0]), last.source, last.row
        places.setdefault(key, {}).setdefault(claim.tool, []).append(last)
    for by_tool in places.values():
        for (one, its), (other, theirs) in combinations(by_tool.items(), 2):
            if not any(_same_place(mine, yours) for mine in its for yours in theirs):
                return {one, other}, f"{one} found it in {its[0].place}, and {other} in {theirs[0].place}"
    return None


def _conflict(leader: CandidateValue, rival: CandidateValue, rules: ArbiterSettings) -> str | None:
    """Return why the leader does not beat a rival, or None if it does."""
    conflict = f"“{format_value(leader.value):.60}” conflicts with “{format_value(rival.value):.60}”"
    if rival.score == 0:
        return None
    if leader.authority > rival.authority:
        if missing := [term for term in leader.finding.missing if term not in rival.finding.missing]:
            return f"{conflict}, and the source with more authority does not mention “{missing[0]}”"
        return None
    confidence = rival.finding.confidence
    newer = bool(leader.date and rival.date and leader.date > rival.date)
    if rival.date and not newer and leader.date != rival.date and confidence >= rules.threshold:
        return conflict  # an undated source is not known to be the fresher one
    if leader.score - rival.score < rules.margin:
        return conflict
    if newer and leader.dated_by_owner:
        return None
    # Two sources that both say something clearly are a conflict, whichever a model prefers.
    if confidence < rules.threshold - rules.margin and leader.finding.confidence - confidence >= rules.margin:
        return None
    if newer:
        return f"{conflict}, and the later date is only the document's own word: declare it with the source"
    return conflict


def _lapse(claim: Claim, today: datetime.date) -> str | None:
    """Return why the claim's own source says that it does not hold today, or None."""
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
    for kind, quote, _ in claim.notices:
        if kind == "amendment":
            return (
                f"{claim.finding.evidence[-1].place} changes “{format_value(claim.finding.value):.60}” (“{quote:.120}”)"
            )
    return None


def _weakness(finding: Finding) -> str:
    """Return the cause behind the lowest factor of a confidence as a closing remark, if the factor is a known one."""
    lowest = min(finding.factors, key=finding.factors.__getitem__, default="")
    return f": {_CAUSES[lowest]}" if lowest in _CAUSES else ""


def resolve_fact(
    name: str, claims: Sequence[Claim], need: EvidenceRequirement, today: datetime.date, rules: ArbiterSettings
) -> ResolvedFact:
    """Rank the values that the claims give for one fact, and say why the first does not hold if it does not."""
    mine = [claim for claim in claims if claim.fact == name]
    valid = [claim for claim in mine if not claim.problem]
    fitting = [claim for claim in valid if need.role is None or claim.finding.evidence[-1].role == need.role]
    counting = [claim for claim in fitting if claim.finding.confidence >= MIN_CONFIDENCE and not _lapse(claim, today)]
    unverified = tuple(claim for claim in fitting if not any(claim is other for other in counting))
    if positions := _positions(counting, need, today, rules):
        return ResolvedFact(name, tuple(positions), _objection(positions, counting, need, rules), unverified)
    if valid and not fitting:
        return ResolvedFact(name, (), f"the evidence has to come from a source with the role {need.role}")
    return ResolvedFact(name, (), _why_no_position(mine, fitting, today), unverified)


def _why_no_position(claims: Sequence[Claim], fitting: Sequence[Claim], today: datetime.date) -> str:
    if broken := [claim.problem for claim in claims if claim.finding.broke and claim.problem]:
        return broken[0]
    if not claims:
        return "no evidence was found"
    refused = [claim for claim in claims if claim.problem]
    best = max([*fitting, *refused], key=lambda claim: claim.finding.confidence)
    if best.problem:
        return f"{best.tool} does not count: {best.problem}"
    if best.finding.confidence >= MIN_CONFIDENCE and (lapse := _lapse(best, today)):
        return lapse
    weak = f"the best evidence has a confidence of only {best.finding.confidence:.2f}{_weakness(best.finding)}"
    return best.finding.doubt or weak


def _objection(
    positions: list[CandidateValue], claims: Sequence[Claim], need: EvidenceRequirement, rules: ArbiterSettings
) -> str | None:
    leader, *rivals = positions
    if disputed := dispute(claims, need):
        return f"the place is disputed ({disputed[1]})"
    # A copy that repeats a value does not undo the amendment to it in a source of the same rank.
    peers = [claim for claim in leader.claims if claim.finding.evidence[-1].authority >= leader.authority]
    if doubt := next(filter(None, map(_amendment, peers)), None) or leader.finding.doubt:
        return doubt
    for rival in rivals:
        if conflict := _conflict(leader, rival, rules):
            return f"{conflict} ({rival.finding.doubt})" if rival.finding.doubt else conflict
    if leader.score == 0:
        return f"the source is not in force before {leader.date}"
    if leader.score < rules.threshold:
        confidence = leader.finding.confidence
        score = f"freshness {leader.score / confidence:.2f} x confidence {confidence:.2f} is under {rules.threshold:g}"
        return score + (_weakness(leader.finding) if confidence < rules.threshold else "")
    if (agreeing := len({claim.tool for claim in leader.claims})) < need.agree:
        return f"{need.agree} tools have to agree, and {agreeing} gave “{format_value(leader.value):.60}”"
    return None


def fill_template(template: str, values: Mapping[str, Value]) -> str:
    return PLACEHOLDER.sub(lambda field: format_value(values[field[1]]) if field[1] in values else field[0], template)


def _sources(fact: ResolvedFact) -> set[str]:
    return {claim.finding.evidence[-1].source for position in fact.candidates[:1] for claim in position.claims}


def arbitrate(
    intent: Intent, known: Mapping[str, Value], claims: Sequence[Claim], rules: ArbiterSettings
) -> ArbiterDecision:
    """`known` holds the slots, `question`, `user` and `today`."""
    today, needs, values, facts = known["today"], intent.needs(), dict(known), dict[str, ResolvedFact]()
    if not isinstance(today, datetime.date):
        raise InputError("the day of the verdict is missing")
    for name, need in needs.items():
        current = [
            replace(claim, problem="the calculation started from other values")
            if any(stale_inputs(one, values) for one in claim.finding.evidence)
            else claim
            for claim in claims
            if claim.fact == name
        ]
        facts[name] = resolve_fact(name, current, need, today, rules)
        values[name] = facts[name].value
    for name, need in needs.items():
        if need.apart_from and not facts[name].problem and _sources(facts[name]) <= _sources(facts[need.apart_from]):
            facts[name] = replace(facts[name], problem=f"it has to come from another source than {need.apart_from}")
    problems = [
        fact.problem if len(facts) == 1 else f"{name}: {fact.problem}" for name, fact in facts.items() if fact.problem
    ]
    answer = None
    if all(fact.candidates for fact in facts.values()):
        answer, objection = _conclusion(intent, values, list(facts))
        problems += [objection] if objection else []
    return ArbiterDecision(answer, "; ".join(map(str, problems)) or None, facts)


def _conclusion(intent: Intent, values: Mapping[str, Value], facts: list[str]) -> tuple[str | None, str | None]:
    if not intent.conclusions:
        return format_value(values["answer" if "answer" in facts else facts[0]]), None
    try:
        end = next((end for end in intent.conclusions if evaluate(end.condition or "true", values)), None)
    except InputError as error:
        return None, str(error)
    if end is None:
        return None, "no conclusion fits these facts"
    answer = fill_template((has_chinese(format_value(values["question"])) and end.answer_zh) or end.answer, values)
    return answer, "the rules leave this conclusion to a person" if end.review else None
