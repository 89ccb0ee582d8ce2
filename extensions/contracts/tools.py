"""The tools of the contracts pack: governing law, agreement date, renewal notice, and a penalty against its cap.

The first three questions are each put to two tools, which have to agree. One goes by the wording of the clause, and
the other lets a model choose the place.
"""

import re
import tomllib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from workbench import Finding, tool
from workbench.agent import Case, Document, dates_in, numbers_in, sentence_around, sentences
from workbench.errors import InputError

PLACES = tomllib.loads(Path(__file__).with_name("places.toml").read_text(encoding="utf-8"))
# Longer names come first, so that "West Virginia" is matched before "Virginia".
PLACE_NAMES = sorted(PLACES["parts"] + PLACES["countries"], key=len, reverse=True)
PLACE_PATTERNS = [re.escape(name).replace(r"\ ", r"\s+").replace("'", "['’]?") for name in PLACE_NAMES]
PLACE = f"(?<![a-z])({'|'.join(PLACE_PATTERNS)})(?![a-z])"
CHINESE = re.compile("[\u4e00-\u9fff]")
MAX_CANDIDATES = 40
NUMERAL = r"(?:\d+(?:\.\d+)?|[零一二两三四五六七八九十百]+)"


def pattern(text: str) -> re.Pattern[str]:
    """Compile a regular expression that ignores case, and in which a space stands for any spacing."""
    return re.compile(text.replace(" ", r"\s+"), re.IGNORECASE)


# Which documents are the contract

STATUTE = pattern(
    r"\b(act|code|law|statute|regulations?|ordinance|directive)\b(?!.*(agreement|contract$))|(法典?|条例|解释|规定)\W*(节选\W*)?$"
)


def is_statute(document: Document) -> bool:
    """Return whether the title is that of a law, and not of a contract."""
    title = document.title
    return len(title) < 80 and bool(STATUTE.search(title)) and "agreement" not in title.lower()


# These are the words that a question may have without naming a particular contract.
VOCABULARY = """
contract agreement document law govern governing applicable apply choice jurisdiction state country under date day
signed signing made dated entered concluded much many long notice period needed required give given stop prevent
avoid terminate cancel renewal renew automatic non advance before far penalty liquidated damages within legal cap
limit lawful allowed too high excessive exceed over above statutory
本份 合同 协议 适用 哪国 国家 法律 准据法 管辖 受 签订 签署 签约 日期 哪天 时候 不 续约 续签 续期 续展 需要
提前 通知 天 违约金 超过 超出 法定 上限 过高 合法 是否
"""


def contracts(case: Case, parties: bool = True) -> list[Document]:
    """Return the contracts that the question can mean. If there are several, the question can name one.

    A question with any other word, as in "Which law governs the guarantee?", fits none.
    """
    documents = [document for document in case.documents() if not is_statute(document)]
    return case.named(documents, VOCABULARY, parties=parties)


def from_each_contract(
    case: Case, extract: Callable[[Case, Document], Iterable[Finding]], parties: bool = True
) -> Iterator[Finding]:
    """Yield the findings of every contract that fits. If they differ, the arbiter reports a conflict.

    Raises:
        InputError: Only some of the contracts give a finding. One of the others may be the one that is meant.
    """
    results = [(document, list(extract(case, document))) for document in contracts(case, parties)]
    silent = [document.name for document, findings in results if not findings]
    if 0 < len(silent) < len(results):
        raise InputError(f"{len(results)} contracts fit, and {silent[0]} does not say. Name one, or filter by source")
    for _, findings in results:
        yield from findings


def sentences_with(document: Document, *cues: re.Pattern[str]) -> Iterator[tuple[int, str]]:
    """Yield the offset and the text of each sentence that matches all the cues."""
    for start, end in sentences(document.text):
        if all(cue.search(document.text, start, end) for cue in cues):
            yield start, document.text[start:end]


class Mention(NamedTuple):
    """A value, and where the document states it."""

    value: object
    document: Document
    start: int
    end: int

    def finding(self, case: Case, **factors: float) -> Finding:
        """Return a finding that quotes the sentence around the value."""
        return Finding(self.value, case.quote(self.document, self.start, self.end, sentence=True), factors)

    def text_before(self, max_length: int) -> str:
        """Return the part of the sentence that leads up to the value."""
        text = self.document.text
        sentence_start, _ = sentence_around(text, self.start, self.end)
        return text[max(sentence_start, self.start - max_length) : self.start]


def choose_by_model(
    case: Case, english_question: str, chinese_question: str, mentions: list[Mention], before: int = 160, after: int = 0
) -> list[Finding]:
    """Return the mention that the reranker finds most relevant, given so many characters before and after it."""

    def relevance(mention: Mention) -> float:
        context = mention.text_before(before) + mention.document.text[mention.start : mention.end + after]
        question = chinese_question if CHINESE.search(context) else english_question
        return case.relevance(question, " ".join(context.split()))

    if not mentions:
        return []
    best = max(mentions[:MAX_CANDIDATES], key=relevance)
    return [best.finding(case, model=0.8)]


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
# An exception for one section means that part of the contract is under another law.
CARVED_OUT = pattern(r"\bexcept\b[^.]{0,40}\b(section|article|clause)\b")
AMENDED = pattern(r"\b(is|are|be) (hereby )?(replaced|deleted|substituted)\b|[修更变]?改为|替换为")
STATE_OR_PROVINCE = pattern("|".join(PLACES["parts"]))
# Where a party was founded is not a choice of law, and neither is a law that is ruled out.
NOT_A_CHOICE = pattern(
    r"\b(organi[sz]ed|incorporated|existing|formed|established|registered|standing|not be|is not)\b[^.;]{0,40}$"
    r"|\b(in no (event|case)|under no circumstances|neither)\b[^.;,]{0,80}$|(不|排除|不得)适用$"
)
THIS_CONTRACT = pattern(
    r"\b(this|the)( [\w-]+){0,4} (agreement|contract|amendment|addendum|lease)\b|\b(shall|will) govern\b|本(合同|协议)"
)


def law_mentions(document: Document, governing_only: bool) -> Iterator[Mention]:
    """Yield each place whose law the document names. With `governing_only`, that law has to govern the contract."""
    cues = [LAW, GOVERNS, THIS_CONTRACT] if governing_only else [LAW]
    for offset, sentence in sentences_with(document, *cues):
        matches = [match for match in LAW_OF.finditer(sentence) if not NOT_A_CHOICE.search(sentence[: match.start()])]
        if governing_only:
            matches = [
                match for match in matches if GOVERNS.search(sentence, max(0, match.start() - 200), match.end() + 200)
            ]
        # "The laws of Ontario and of Canada" are those of Ontario.
        states = [match for match in matches if STATE_OR_PROVINCE.fullmatch(match[match.lastindex])]
        for match in states or matches:
            written = " ".join(match[match.lastindex].replace("’", "'").split())
            name = next((name for name in PLACE_NAMES if name.lower() == written.lower()), written)
            start, end = match.span(match.lastindex)
            yield Mention(name, document, offset + start, offset + end)


def governing_laws(case: Case, document: Document) -> Iterator[Finding]:
    """Yield each choice of law that is not amended and has no exception."""
    mentions = list(law_mentions(document, governing_only=True))
    for mention in mentions:
        finding = mention.finding(case, wording=0.95)
        place = pattern(re.escape(str(mention.value)).replace("\\ ", " "))
        is_amended = any(sentences_with(document, AMENDED, place))
        has_exception = len(mentions) == 1 and CARVED_OUT.search(finding.evidence[-1].quote)
        if not is_amended and not has_exception:
            yield finding


@tool(idempotent=True)
def law_by_wording(case: Case) -> Iterator[Finding]:
    """Find each sentence that puts the agreement under the law of a place."""
    return from_each_contract(case, governing_laws)


@tool(idempotent=True)
def law_by_model(case: Case) -> Iterator[Finding]:
    """Let a model choose the choice of law among all sentences that name the law of a place."""
    question = "Which law shall this agreement be governed by and construed under?"
    for document in contracts(case):
        mentions = list(law_mentions(document, governing_only=False))
        yield from choose_by_model(case, question, "本合同适用什么法律？", mentions, after=60)


# The date of the agreement

MAX_PREAMBLE_LENGTH = 6000
MAX_TITLE_BLOCK_LENGTH = 600
# These words lead up to the date on which an agreement is made or takes effect.
MADE_ON = pattern(
    r"(?:\b(?:made|entered|dated|executed|signed|concluded|effective)\b"
    r"(?:[\s,:]|\b(?:and|is|as|of|on|this|the|effective|entered|into|made|executed|dated"
    r"|in \w+|between the parties)(?![a-z]))*"
    r"|(?:agreement|contract) date\s*:\s*"
    r"|(?:签订|签署|签约|订立)(?:日期|时间|于)?\s*[:：]?\s*|本(?:合同|协议)[^。]{0,30}于\s*)$"
)
SIGNING = pattern("made|dated|entered|executed|signed")
THIS_AGREEMENT_IS_DATED = pattern(
    r"this agreement is (dated|made|signed|entered into)[^.]{0,30}$|(签订|签署|签约)(日期|时间)\W*$"
)
OTHER_AGREEMENT = pattern(
    r"\b(certain|whereas|pursuant to|power of attorney|amends|amending|reference is|parties to"
    r"|to that|set forth|under (the|an?)|means)\b"
    r"|[\"”] the agreement"
    r"|\b(to|of|into|the) (the |an? |that )?([\w-]+ ){1,6}(agreement|contract)\b(?!\s*[(\"”])[^()]*$|鉴于"
)
AMENDED_AGREEMENT = pattern(r"\b(made|entered into)\b.*\bto (that|the)\b[^.]{0,80}agreement")
AGREEMENT = pattern(r"\b(agreement|amendment|contract|addendum)\b|本(合同|协议)")
BLANK_DATE = pattern(r"\b(made|entered into|dated|as of)\b[^.\d]{0,25}(__|\[[^\]]{0,9}\]|\bday of ,)")
RECITALS = pattern(r"\b(whereas|witnesseth|recitals\W+(a|1)\W|now,? therefore|in connection with)\b|鉴于")


def date_mentions(document: Document) -> list[Mention]:
    """Return all dates. One that can be read in two ways, such as 5/8/14, gives two mentions."""
    return [Mention(day.value, document, day.start, day.end) for day in dates_in(document.text)]


def preamble_end(document: Document) -> int:
    """Return where the recitals start, or where the agreement's own date was left blank."""
    matches = [cue.search(document.text, 0, MAX_PREAMBLE_LENGTH) for cue in (BLANK_DATE, RECITALS)]
    return min((match.start() for match in matches if match), default=MAX_PREAMBLE_LENGTH)


def agreement_dates(case: Case, document: Document) -> list[Finding]:
    """Return the dates on which the agreement says that it is made, or else those on which it takes effect."""
    end_of_preamble = preamble_end(document)
    signed = []
    effective = []
    for mention in date_mentions(document):
        before = mention.text_before(500)
        cue = MADE_ON.search(before[-120:])
        if not cue:
            continue
        if not THIS_AGREEMENT_IS_DATED.search(before):
            names_agreement = AGREEMENT.search(before) or mention.start < MAX_TITLE_BLOCK_LENGTH
            is_about_another = OTHER_AGREEMENT.search(before[-160:]) or AMENDED_AGREEMENT.search(before)
            if mention.start >= end_of_preamble or not names_agreement or is_about_another:
                continue
        finding = mention.finding(case, wording=0.95)
        if "effective" in cue[0].lower() and not SIGNING.search(cue[0]):
            effective.append(finding)
        else:
            signed.append(finding)
    return signed or effective


@tool(idempotent=True)
def date_by_wording(case: Case) -> Iterator[Finding]:
    """Find the date on which the agreement says that it is made, or else the day on which it takes effect."""
    return from_each_contract(case, agreement_dates)


@tool(idempotent=True)
def date_by_model(case: Case) -> Iterator[Finding]:
    """Let a model choose the agreement's own date from the text around the first dates."""
    for document in contracts(case):
        mentions = date_mentions(document)
        if not mentions:
            continue
        first = mentions[0]
        if CHINESE.search(document.text[first.start : first.end]):
            yield from choose_by_model(case, "", "签订日期", mentions, before=6)
            continue
        start = max(0, first.start - 600)
        span = case.read("On what date is this agreement made?", document, start, start + 1400)
        if span is None:
            continue
        answer_start, answer_end = span
        for mention in mentions:
            if mention.start < answer_end and answer_start < mention.end:
                yield mention.finding(case, model=0.8)


# Notice to stop a renewal

RENEWS = pattern(r"renew|automatically (be )?extend|续约|续签|续期|续展|顺延")
STOPS = pattern(r"unless[^,]*(noti|,[^,]*,[^,]*noti)|not to (renew|extend)|non-?renewal|fails to notify|除非|[不未]")
NOTICE = pattern(r"noti(ce|f)|通知|提出")
PERIOD_UNIT = pattern(
    r"(?:\s*\(\d+\))?[\s-]+(?:(?:calendar|business) )?(?:day|month)s?"
    r"(?=\W*(?:\w+ )?(?:prior|before|in advance|advance|written|notice))"
    r"|\s*个?(?:工作日|[日天月])"
)


def notice_periods(document: Document, *cues: re.Pattern[str]) -> Iterator[Mention]:
    """Yield each period, such as "30 days", in the sentences that are about notice and match the cues."""
    for offset, sentence in sentences_with(document, NOTICE, *cues):
        for _, start, end in numbers_in(sentence):
            unit = PERIOD_UNIT.match(sentence, end)
            if unit is None:
                continue
            # In Chinese, a period of notice follows 前, as in 提前三十日.
            if unit[0].isascii() or sentence[:start].rstrip().endswith("前"):
                period = " ".join(sentence[start : unit.end()].split())
                yield Mention(period, document, offset + start, offset + unit.end())


def renewal_notices(case: Case, document: Document) -> list[Finding]:
    """Return the periods of notice in the sentences that let a renewal be stopped."""
    return [mention.finding(case, wording=0.95) for mention in notice_periods(document, RENEWS, STOPS)]


@tool(idempotent=True)
def notice_by_wording(case: Case) -> Iterator[Finding]:
    """Find the period of notice in each sentence that lets a renewal be stopped."""
    return from_each_contract(case, renewal_notices, parties=False)


@tool(idempotent=True)
def notice_by_model(case: Case) -> Iterator[Finding]:
    """Let a model choose, among all periods of notice, the one that belongs to the renewal."""
    question = "How much notice is needed so that the agreement does not automatically renew?"
    for document in contracts(case, parties=False):
        mentions = list(notice_periods(document))
        yield from choose_by_model(case, question, "不续约需要提前多久通知？", mentions, after=160)


# A penalty against its cap. Only shares of the contract price can be compared; any other kind goes to review.

PENALTY = pattern(r"(?<!no\s)(?<!not\sa\s)(penalt|liquidated damages)|违约金")
FURTHER_AMOUNT = pattern(r"\b(plus|in addition|together with|whichever|at least|minimum)\b|另加|加上|另行|不低于")
SHARE_OF_PRICE = pattern(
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


def penalty_shares(case: Case, document: Document, *cues: re.Pattern[str]) -> Iterator[Finding]:
    """Yield each percentage of the contract price in the sentences that are about a penalty and match the cues."""
    for offset, sentence in sentences_with(document, PENALTY, *cues):
        end = offset + len(sentence)
        rest_of_paragraph = document.text[end : end + 200].partition("\n")[0]
        # A share that recurs, or that comes with another amount, is not the whole penalty.
        is_partial = RECURRING.search(sentence + rest_of_paragraph) or FURTHER_AMOUNT.search(sentence)
        for match in SHARE_OF_PRICE.finditer(sentence):
            percent = next(numbers_in(match[match.lastindex])).value
            mention = Mention(percent, document, offset + match.start(), offset + match.end())
            yield mention.finding(case, wording=0.95, all_of_it=0.5 if is_partial else 1)


@tool(idempotent=True)
def penalty_share(case: Case) -> Iterator[Finding]:
    """Find the contract's penalty, in percent of its price."""
    return from_each_contract(case, penalty_shares, parties=False)


@tool(idempotent=True)
def legal_cap(case: Case) -> Iterator[Finding]:
    """Find the highest lawful penalty, in a source that has the role `law` or the title of a statute."""
    statutes = [document for document in case.documents(filtered=False) if is_statute(document)]
    for document in case.documents("law") + statutes:
        yield from penalty_shares(case, document, LIMIT)
