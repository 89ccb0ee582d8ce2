"""Each question is put to two tools: one goes by the wording of the clause, and one lets a model choose the place."""

import re
import tomllib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from workbench import Finding, tool
from workbench.agent import Case, Document, dates_in, numbers_in, sentence_around, sentences
from workbench.errors import InputError

PLACES = tomllib.loads(Path(__file__).with_name("places.toml").read_text(encoding="utf-8"))
NAMES = sorted(PLACES["parts"] + PLACES["countries"], key=len, reverse=True)
PLACE = (
    "(?<![a-z])(" + "|".join(re.escape(n).replace(r"\ ", r"\s+").replace("'", "['’]?") for n in NAMES) + ")(?![a-z])"
)
NUMERAL = r"(?:\d+(?:\.\d+)?|[零一二两三四五六七八九十百]+)"


def pattern(text: str) -> re.Pattern[str]:
    """A space stands for any spacing."""
    return re.compile(text.replace(" ", r"\s+"), re.IGNORECASE)


# Which documents are the contract

STATUTE = pattern(
    r"\b(act|code|law|statute|regulations?|ordinance|directive)\b(?!.*(agreement|contract$))|(法典?|条例|解释|规定)\W*(节选\W*)?$"
)


def is_law(document: Document) -> bool:
    return (
        len(document.title) < 80 and bool(STATUTE.search(document.title)) and "agreement" not in document.title.lower()
    )


VOCABULARY = """
contract agreement document law govern governing applicable apply choice jurisdiction state country under date day
signed signing made dated entered concluded much many long notice period needed required give given stop prevent
avoid terminate cancel renewal renew automatic non advance before far penalty liquidated damages within legal cap
limit lawful allowed too high excessive exceed over above statutory
本份 合同 协议 适用 哪国 国家 法律 准据法 管辖 受 签订 签署 签约 日期 哪天 时候 不 续约 续签 续期 续展 需要
提前 通知 天 违约金 超过 超出 法定 上限 过高 合法 是否
"""


def contracts(case: Case, parties: bool = True) -> list[Document]:
    """With several among the sources, the question can name one.

    A question with any other word, as in "Which law governs the guarantee?", fits none.
    """
    return case.named([one for one in case.documents() if not is_law(one)], VOCABULARY, parties=parties)


def from_each(
    case: Case, read: Callable[[Case, Document], Iterable[Finding]], parties: bool = True
) -> Iterator[Finding]:
    """Each contract that fits has to speak, since a silent one may be the one meant. If they differ, they conflict."""
    found = [(document, list(read(case, document))) for document in contracts(case, parties)]
    silent = [document.name for document, findings in found if not findings]
    if 0 < len(silent) < len(found):
        raise InputError(f"{len(found)} contracts fit, and {silent[0]} does not say. Name one, or filter by source")
    for _, findings in found:
        yield from findings


def sentences_with(document: Document, *cues: re.Pattern[str]) -> Iterator[tuple[int, str]]:
    for start, end in sentences(document.text):
        if all(cue.search(document.text, start, end) for cue in cues):
            yield start, document.text[start:end]


class Spot(NamedTuple):
    """A value, and where the document states it."""

    value: object
    document: Document
    start: int
    end: int

    def finding(self, case: Case, **factors: float) -> Finding:
        return Finding(self.value, case.quote(self.document, self.start, self.end, sentence=True), factors)

    def lead_in(self, most: int) -> str:
        """The words of its sentence that lead up to it."""
        text = self.document.text
        return text[max(sentence_around(text, self.start, self.end)[0], self.start - most) : self.start]


def chosen(
    case: Case, questions: tuple[str, str], spots: list[Spot], before: int = 160, after: int = 0
) -> list[Finding]:
    """The spot whose words the cross-encoder finds to answer best, asked in English or in Chinese."""

    def fit(spot: Spot) -> float:
        words = " ".join((spot.lead_in(before) + spot.document.text[spot.start : spot.end + after]).split())
        return case.relevance(questions[bool(re.search("[\u4e00-\u9fff]", words))], words)

    return [max(spots[:40], key=fit).finding(case, model=0.8)] if spots else []


# Governing law

LAW = pattern(r"\blaws?\b|legislation|法律|国法")
GOVERNS = pattern(
    r"\b(govern(s|ed)?|construed|interpreted|controlled by|shall apply to|made under and subject)\b|适用|管辖|依据|依照"
)
LAW_OF = pattern(
    rf"\b(?:laws?|legislation)\b(?:[^.;]{{0,70}}?[,)])?(?: in (?:force|effect))? (?:of|in) (?:the )?"
    rf"(?:United States(?: of America)? and (?:of )?(?:the )?)?"
    rf"(?:(?:state|commonwealth|province|(?:\w+ )?republic|kingdom) of (?:the )?)??{PLACE}"
    rf"|{PLACE}(?: (?:state|substantive|internal))? laws?\b|{PLACE}(?:大陆地区|现行|有关|相关|的)*法律"
    rf"|\bstate of {PLACE}(?=[^.;]{{0,120}}\blaws (?:thereof|of (?:that|such|said) state))"
)
CARVED_OUT = pattern(r"\bexcept\b[^.]{0,40}\b(section|article|clause)\b")  # part of it is under another law
AMENDED = pattern(r"\b(is|are|be) (hereby )?(replaced|deleted|substituted)\b|[修更变]?改为|替换为")
PART = pattern("|".join(PLACES["parts"]))
NO_CHOICE = pattern(
    r"\b(organi[sz]ed|incorporated|existing|formed|established|registered|standing|not be|is not)\b[^.;]{0,40}$"
    r"|\b(in no (event|case)|under no circumstances|neither)\b[^.;,]{0,80}$|(不|排除|不得)适用$"
)
ITSELF = pattern(
    r"\b(this|the)( [\w-]+){0,4} (agreement|contract|amendment|addendum|lease)\b|\b(shall|will) govern\b|本(合同|协议)"
)


def laws(document: Document, chosen_only: bool) -> Iterator[Spot]:
    """ "The laws of Ontario and of Canada" are those of Ontario. Where a party was founded is no choice of law."""
    for start, sentence in sentences_with(document, LAW, *([GOVERNS, ITSELF] if chosen_only else [])):
        found = [one for one in LAW_OF.finditer(sentence) if not NO_CHOICE.search(sentence[: one.start()])]
        if chosen_only:
            found = [one for one in found if GOVERNS.search(sentence, max(0, one.start() - 200), one.end() + 200)]
        for one in [one for one in found if PART.fullmatch(one[one.lastindex])] or found:
            written = " ".join(one[one.lastindex].replace("’", "'").split())
            name = next((name for name in NAMES if name.lower() == written.lower()), written)
            yield Spot(name, document, *(start + at for at in one.span(one.lastindex)))


def laws_chosen(case: Case, document: Document) -> Iterator[Finding]:
    for spot in (spots := list(laws(document, True))):
        finding = spot.finding(case, wording=0.95)
        changed = any(sentences_with(document, AMENDED, pattern(re.escape(str(spot.value)).replace("\\ ", " "))))
        if not changed and not (len(spots) == 1 and CARVED_OUT.search(finding.evidence[-1].quote)):
            yield finding


@tool(idempotent=True)
def law_by_wording(case: Case) -> Iterator[Finding]:
    """Each sentence that puts the agreement under the law of a place."""
    return from_each(case, laws_chosen)


@tool(idempotent=True)
def law_by_model(case: Case) -> Iterator[Finding]:
    """Of all sentences that name the law of a place, the one that a model takes for the choice of law."""
    for document in contracts(case):
        questions = "Which law shall this agreement be governed by and construed under?", "本合同适用什么法律？"
        yield from chosen(case, questions, list(laws(document, False)), after=60)


# The date of the agreement

OPENING = 6000  # characters, within which the preamble stands
MADE = pattern(
    r"(?:\b(?:made|entered|dated|executed|signed|concluded|effective)\b"
    r"(?:[\s,:]|\b(?:and|is|as|of|on|this|the|effective|entered|into|made|executed|dated"
    r"|in \w+|between the parties)(?![a-z]))*"
    r"|(?:agreement|contract) date\s*:\s*"
    r"|(?:签订|签署|签约|订立)(?:日期|时间|于)?\s*[:：]?\s*|本(?:合同|协议)[^。]{0,30}于\s*)$"
)
OWN = pattern(r"this agreement is (dated|made|signed|entered into)[^.]{0,30}$|(签订|签署|签约)(日期|时间)\W*$")
ANOTHER = pattern(
    r"\b(certain|whereas|pursuant to|power of attorney|amends|amending|reference is|parties to"
    r"|to that|set forth|under (the|an?)|means)\b"
    r"|[\"”] the agreement"
    r"|\b(to|of|into|the) (the |an? |that )?([\w-]+ ){1,6}(agreement|contract)\b(?!\s*[(\"”])[^()]*$|鉴于"
)
SECOND_HAND = pattern(r"\b(made|entered into)\b.*\bto (that|the)\b[^.]{0,80}agreement")
THIS = pattern(r"\b(agreement|amendment|contract|addendum)\b|本(合同|协议)")
BLANK = pattern(r"\b(made|entered into|dated|as of)\b[^.\d]{0,25}(__|\[[^\]]{0,9}\]|\bday of ,)")
RECITALS = pattern(r"\b(whereas|witnesseth|recitals\W+(a|1)\W|now,? therefore|in connection with)\b|鉴于")


def dates(document: Document) -> list[Spot]:
    """One that can be read in two ways, such as 5/8/14, gives two."""
    return [Spot(found.value, document, found.start, found.end) for found in dates_in(document.text)]


def own_dates(case: Case, document: Document) -> Iterator[Finding]:
    ends = (cue.search(document.text, 0, OPENING) for cue in (BLANK, RECITALS))
    preamble = min((found.start() for found in ends if found), default=OPENING)
    signed, effective = [], []
    for spot in dates(document):
        before = spot.lead_in(500)
        opening = spot.start < preamble and (THIS.search(before) or spot.start < 600)
        if (made := MADE.search(before[-120:])) and (
            OWN.search(before) or (opening and not ANOTHER.search(before[-160:]) and not SECOND_HAND.search(before))
        ):
            only_effective = (
                not pattern("made|dated|entered|executed|signed").search(made[0]) and "ffective" in made[0].lower()
            )
            (effective if only_effective else signed).append(spot.finding(case, wording=0.95))
    yield from signed or effective


@tool(idempotent=True)
def date_by_wording(case: Case) -> Iterator[Finding]:
    """The date on which the agreement says that it is made. Failing that, the day that it takes effect."""
    return from_each(case, own_dates)


@tool(idempotent=True)
def date_by_model(case: Case) -> Iterator[Finding]:
    """The date that a reading model takes for the agreement's own, from the text around the first dates."""
    for document in contracts(case):
        every = dates(document)
        if every and re.search("[\u4e00-\u9fff]", document.text[every[0].start : every[0].end]):
            yield from chosen(case, ("", "签订日期"), every, before=6)
        elif every:
            start = max(0, every[0].start - 600)
            if span := case.read("On what date is this agreement made?", document, start, start + 1400):
                yield from (
                    spot.finding(case, model=0.8) for spot in every if spot.start < span[1] and span[0] < spot.end
                )


# Notice to stop a renewal

RENEWS = pattern(r"renew|automatically (be )?extend|续约|续签|续期|续展|顺延")
STOPS = pattern(r"unless[^,]*(noti|,[^,]*,[^,]*noti)|not to (renew|extend)|non-?renewal|fails to notify|除非|[不未]")
NOTICE = pattern(r"noti(ce|f)|通知|提出")
PERIOD = pattern(  # what follows the number
    r"(?:\s*\(\d+\))?[\s-]+(?:(?:calendar|business) )?(?:day|month)s?"
    r"(?=\W*(?:\w+ )?(?:prior|before|in advance|advance|written|notice))"
    r"|\s*个?(?:工作日|[日天月])"
)


def periods(document: Document, *cues: re.Pattern[str]) -> Iterator[Spot]:
    for start, sentence in sentences_with(document, NOTICE, *cues):
        for _, first, last in numbers_in(sentence):
            if (unit := PERIOD.match(sentence, last)) and (
                unit[0].isascii() or sentence[:first].rstrip().endswith("前")
            ):
                yield Spot(" ".join(sentence[first : unit.end()].split()), document, start + first, start + unit.end())


def notices(case: Case, document: Document) -> Iterator[Finding]:
    return (spot.finding(case, wording=0.95) for spot in periods(document, RENEWS, STOPS))


@tool(idempotent=True)
def notice_by_wording(case: Case) -> Iterator[Finding]:
    """The period of notice in each sentence that lets a renewal be stopped."""
    return from_each(case, notices, parties=False)


@tool(idempotent=True)
def notice_by_model(case: Case) -> Iterator[Finding]:
    """Of all periods of notice, the one that a model ties to the renewal."""
    for document in contracts(case, parties=False):
        questions = (
            "How much notice is needed so that the agreement does not automatically renew?",
            "不续约需要提前多久通知？",
        )
        yield from chosen(case, questions, list(periods(document)), after=160)


# A penalty against its cap. Only shares of the contract price can be compared; any other kind goes to review.

PENALTY = pattern(r"(?<!no\s)(?<!not\sa\s)(penalt|liquidated damages)|违约金")
MORE = pattern(r"\b(plus|in addition|together with|whichever|at least|minimum)\b|另加|加上|另行|不低于")
SHARE = pattern(
    r"(?<![\d.,])(\d+(?:[.,]\d+)?)\s*(?:%|percent|per cent)\)?"
    r" of the (?:total )?(?:contract (?:price|value|amount)|price)"
    rf"|合同总?(?:金额|价款|总额|总价|标的额)的?\s*(?:百分之({NUMERAL})|({NUMERAL})\s*[%％])"
)
RECURRING = pattern(
    r"\b(per|each|every|a) (\w+ )?(day|week|month)\b|\b(daily|weekly|monthly)\b|[每按][^，。]{0,4}[日天周月]"
)
LIMIT = pattern(
    r"\b(not|no|never)\b[^.]{0,60}\b(exceed|more than)|at most|capped|limited to|不得?超过|不得高于|以.{0,20}为限"
)


def shares(case: Case, document: Document, *cues: re.Pattern[str]) -> Iterator[Finding]:
    for start, sentence in sentences_with(document, PENALTY, *cues):
        for found in SHARE.finditer(sentence):
            spot = Spot(next(numbers_in(found[found.lastindex])).value, document, *(start + at for at in found.span()))
            paragraph = sentence + document.text[start + len(sentence) :][:200].partition("\n")[0]
            yield spot.finding(
                case, wording=0.95, all_of_it=0.5 if RECURRING.search(paragraph) or MORE.search(sentence) else 1
            )


@tool(idempotent=True)
def penalty_share(case: Case) -> Iterator[Finding]:
    """The contract's penalty, in percent of its price."""
    return from_each(case, shares, parties=False)


@tool(idempotent=True)
def legal_cap(case: Case) -> Iterator[Finding]:
    """The most that the law allows: from a source with the role `law`, or one that is titled as a statute."""
    for document in case.documents("law") + [one for one in case.documents(filtered=False) if is_law(one)]:
        yield from shares(case, document, LIMIT)
