"""The package's one number parser, for digits, English words and Chinese numerals."""

import re
from collections.abc import Iterator
from decimal import MAX_EMAX, MAX_PREC, Context, Decimal
from functools import cache
from typing import Generic, NamedTuple, TypeVar

from workbench.text.lexicon import number_words
from workbench.text.normalize import narrow

T = TypeVar("T")

NUMERAL = "[零〇一二两兩三四五六七八九十百千万萬亿億壹贰叁肆伍陆柒捌玖拾佰仟]"

_EXACT = Context(prec=MAX_PREC, Emax=MAX_EMAX)
_CHINESE_SCALES = {"百": 100, "千": 1000, "万": 10**4, "萬": 10**4, "亿": 10**8, "億": 10**8}
_SIMPLIFIED = str.maketrans("〇兩萬億", "零两万亿")
_LONGEST_CHINESE_NUMERAL = 40
_SMALLEST_SCALE = 100
_HALF = Decimal("0.5")

_GROUPED = r"[1-9]\d{0,2}(?:,\d{3}){1,12}(?!,?\d)(?:\.\d+)?"
_DECIMAL_COMMA = r"(?<![\d,])(?:(?:\d{1,3}(?:\.\d{3}){1,12}|\d++),\d{1,2}|0,\d++)(?![,.]?\d)"
_GAP = re.compile(r"[\s-]*")
_AND = re.compile(r"\s+and\s+", re.IGNORECASE)
_POINT = re.compile(r"\s+point\s+", re.IGNORECASE)


class ValueSpan(NamedTuple, Generic[T]):
    """A value that a text states, with its offsets in that text."""

    value: T
    start: int
    end: int


class _Token(NamedTuple):
    kind: str  # This is the name of its group in the token pattern.
    value: Decimal
    start: int
    end: int


class _Part(NamedTuple):
    """One addend of a number. "Two thousand and five" has the parts 2000, of scale 1000, and 5, of scale 1."""

    value: Decimal
    scale: Decimal
    first_token: int


def chinese_number(numeral: str) -> Decimal | None:
    """Return the value of a Chinese numeral such as 三百二十, or None if the characters are not one number."""
    import cn2an

    plain = numeral.translate(_SIMPLIFIED)
    is_range = len(plain) == 2 and set(plain) <= set("一二两三四五六七八九")  # 三四 means "three or four".
    if is_range or len(plain) > _LONGEST_CHINESE_NUMERAL:
        return None
    try:
        return Decimal(str(cn2an.cn2an(plain, "smart")))
    except (ValueError, KeyError):
        return None


def numbers_in(text: str, decimal_comma: bool = True) -> Iterator[ValueSpan[Decimal]]:
    """Yield each number of a text, in order.

    "20%" and "百分之二十" are 20. "1.5 million", "1,500 thousand", "one and a half million" and "150万" are equal.
    Words that do not add up to one number, such as "one two", are separate numbers.

    Args:
        text: English or Chinese text.
        decimal_comma: Whether "32,5" is 32.5. Otherwise it is the two numbers 32 and 5.
    """
    text = narrow(text)
    tokens = list(_tokens(text, decimal_comma))
    first = 0
    while first < len(tokens):
        value, after = _read_number(text, tokens, first)
        yield ValueSpan(value, tokens[first].start, tokens[after - 1].end)
        first = after


@cache
def _token_pattern(decimal_comma: bool) -> re.Pattern[str]:
    small = "|".join(word for word, value in number_words().items() if value < _SMALLEST_SCALE)
    scales = "|".join(["dozen", *(word for word, value in number_words().items() if value >= _SMALLEST_SCALE)])
    chinese_scale = f"[{''.join(_CHINESE_SCALES)}]"
    comma = _DECIMAL_COMMA if decimal_comma else "(?!)"
    return re.compile(
        rf"""(?:(?<![a-z])|(?![a-z]))(?![\ .,])  # No number starts inside a word. This test only saves time.
        (?:(?P<minus>(?<![\w)%])[-−])?(?:(?P<grouped>{_GROUPED})|(?P<comma>{comma})|(?P<digits>\d+(?:\.\d+)?))
        |(?<![a-z])(?P<scale>{scales})(?![a-z])
        |(?:(?<=\d)|(?<=\d\s))(?P<chinese_scale>{chinese_scale}{{1,3}})(?![克米瓦])
        |\b(?P<word>{small})\b
        |\b(?P<half>and\ a\ half\b|half(?:\ a)?(?=\ (?:{scales})\b))
        |(?![百千万]分之)(?P<chinese>{NUMERAL}+(?:点{NUMERAL}+)?))""",
        re.IGNORECASE | re.VERBOSE,
    )


def _tokens(text: str, decimal_comma: bool) -> Iterator[_Token]:
    for match in _token_pattern(decimal_comma).finditer(text):
        kind = match.lastgroup or ""
        written = match[kind].casefold()
        value: Decimal | None
        if kind in ("grouped", "comma", "digits"):
            if kind == "comma":  # In 1.234,5 the dot groups the digits, and the comma is the decimal point.
                written = written.replace(".", "").replace(",", ".")
            digits = written.replace(",", "")
            value = Decimal(f"-{digits}" if match["minus"] else digits)
            kind = "digits"
        elif kind == "chinese_scale":
            value = Decimal(1)
            for character in written:
                value *= _CHINESE_SCALES[character]
            kind = "scale"
        elif kind == "chinese":
            value = chinese_number(written)
        elif kind == "half":
            value = _HALF
        else:
            # Matching without case also accepts a few foreign letters, as in "sıx". Those are not numbers.
            known = 12 if written == "dozen" else number_words().get(written)
            value = None if known is None else Decimal(known)
        if value is not None:
            yield _Token(kind, value, *match.span())


def _read_number(text: str, tokens: list[_Token], first: int) -> tuple[Decimal, int]:
    """Read the longest number that starts at a token. Return its value and the index of the token after it."""
    first_token = tokens[first]
    parts = [_Part(first_token.value, first_token.value if first_token.kind == "scale" else Decimal(1), first)]
    decimal_places = 0
    index = first + 1
    while index < len(tokens) and first_token.kind != "chinese":
        previous = tokens[index - 1]
        token = tokens[index]
        gap = text[previous.end : token.start]
        adjacent = bool(_GAP.fullmatch(gap)) and gap.count("\n") < 2
        is_digit_word = token.kind == previous.kind == "word" and token.value < 10
        # In "one point two five", the first decimal follows "point", and each later one follows another decimal.
        may_be_decimal = adjacent if decimal_places else _POINT.fullmatch(gap)
        if token.kind == "scale" and adjacent:
            multiplied = [part for part in parts if part.scale < token.value]
            kept = parts[: len(parts) - len(multiplied)]
            if not multiplied:
                break
            if kept and kept[-1].scale == token.value:  # "One hundred and two hundred" is two numbers.
                return _total(kept), multiplied[0].first_token
            product = _EXACT.multiply(_total(multiplied), token.value)
            parts = [*kept, _Part(product, token.value, multiplied[0].first_token)]
            decimal_places = 0
        elif is_digit_word and decimal_places < 12 and may_be_decimal:
            decimal_places += 1
            parts.append(_Part(token.value.scaleb(-decimal_places), Decimal(1), index))
        elif token.kind == "half" and adjacent and previous.kind != "half":
            parts.append(_Part(_HALF * parts[-1].scale, parts[-1].scale, index))
        elif _is_addend(tokens, index, adjacent, bool(_AND.fullmatch(gap))):
            parts.append(_Part(token.value, Decimal(1), index))
        else:
            break
        index += 1
    return _total(parts), index


def _is_addend(tokens: list[_Token], index: int, adjacent: bool, after_and: bool) -> bool:
    """Whether a token adds to the number before it, as "five" does to "twenty" and "5000" does in "3亿5000万"."""
    previous = tokens[index - 1]
    token = tokens[index]
    if token.kind == "word" and previous.kind == "word":
        return adjacent and previous.value >= 20 and 0 < token.value < 10
    if previous.kind != "scale" or not 0 < token.value < previous.value or previous.value < _SMALLEST_SCALE:
        return False
    if token.kind == "word":
        return adjacent or after_and
    following = tokens[index + 1] if index + 1 < len(tokens) else None
    if token.kind != "digits" or following is None or following.kind != "scale":
        return False
    return adjacent and following.start - token.end <= 1 and token.value * following.value < previous.value


def _total(parts: list[_Part]) -> Decimal:
    """Add the parts. The sign of the first part is the sign of the whole number."""
    total = parts[0].value
    for part in parts[1:]:
        total = _EXACT.add(total, part.value.copy_sign(total))
    return total
