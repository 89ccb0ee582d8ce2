"""Checking that the number which answers "How many X?" counts X, and not something else in the passage."""

import re
from itertools import takewhile

from workbench.agent.vocabulary import plain_form, read_vocabulary
from workbench.text.normalize import has_chinese
from workbench.text.numbers import numbers_in
from workbench.text.sentences import search_terms, stop_words

_SYNONYMS, _FORMS = read_vocabulary("counting.toml")
_WORD = re.compile(r"[^\W_]+(?:[-'][^\W_]+)*|[^\w\s]")
_LONGEST_PHRASE = 6
_SPELLINGS = [
    (r"s$", ""),
    (r"(?<=\w\w)(m|n)\1e$", r"\1"),
    (r"(?<=\w{3})our", "or"),
    (r"(?<=[bt])re$", "er"),
    (r"(?<=\w{3})is(?=ation|er)", "iz"),
    (r"(?<=\w{3})ll(?=[eo]r)", "l"),
    (r"ogue$", "og"),
    (r"ence$", "ense"),
]


def counted_thing(question: str) -> list[str]:
    """Return the words for the thing that a question asks to count. The list is empty if it asks for no count."""
    plain = plain_form(question)
    found = _FORMS["asks_for_count"].search(plain)
    if not found:
        return []
    if has_chinese(found[0]):
        # In "样本有多少个" the thing stands before the question word.
        return _chinese_nouns(plain[found.end() :], up_to_verb=True) or _last_chinese_noun(plain[: found.start()])
    return _english_nouns(plain[found.end() :])


def miscount(question: str, text: str, start: int, end: int) -> str | None:
    """Return what a number counts, if that is not the thing that the question asks to count. Otherwise return None.

    The answer stands between `start` and `end` in `text`. The thing is read from the words after the number, as in
    "13 measurements", or from a label before it, as in "Number of attributes: 13". A bare number is not judged.
    """
    asked = counted_thing(question)
    number = next(numbers_in(text[start:end]), None)
    if not asked or number is None:
        return None
    line_before = text[: start + number.start].rpartition("\n")[2]
    before = plain_form(line_before)
    after = plain_form(_FORMS["end_of_line"].split(text[start + number.end :][:120])[0])
    if has_chinese(asked[0]):
        measure = _FORMS["measure_word"].match(after)
        counted = _chinese_nouns(after[measure.end() if measure else 0 :]) or _last_chinese_noun(before)
    else:
        counted = _english_nouns(_FORMS["rest_of_number"].sub("", after))
        if not any(map(_is_plural, counted)) and not _names_one_of(counted, asked):
            counted = []  # in "24 came back", the verb does not say what is counted
    label = _FORMS["label"].search(before)
    label_words = [word for word in _WORD.findall(label[0]) if search_terms(word)] if label else []
    if not (counted or label_words) or _names_one_of(counted + label_words, asked):
        return None
    if _restates_the_verb(counted, question):
        return None
    return ("" if has_chinese(asked[0]) else " ").join(counted or label_words)


def _names_one_of(words: list[str], asked: list[str]) -> bool:
    """The last noun names the thing: "wine samples" are samples, and "wine types" are not."""
    plurals = [word for word in asked if _is_plural(word)]
    head = (plurals or asked)[-1]
    if set(search_terms(head)) & set(search_terms(" ".join(words))):
        return True
    if _common_spelling(head) in map(_common_spelling, words):
        return True
    if any(re.fullmatch(rf"(kilo|mega|giga|milli|centi){re.escape(head)}", word) for word in words):
        return True
    if head in ("people", "persons", "人") and any(_FORMS["person"].fullmatch(word) for word in words):
        return True
    return any(listed.fullmatch(head) and any(map(listed.fullmatch, words)) for listed in _SYNONYMS.values())


def _common_spelling(word: str) -> str:
    """Return one form for the British and the American spelling of a noun, such as "tonnes" and "tons"."""
    for british, american in _SPELLINGS:
        word = re.sub(british, american, word)
    return word


def _restates_the_verb(counted: list[str], question: str) -> bool:
    """Return whether the phrase is the question's passive verb as a noun, with the words that follow that verb.

    Players "selected for the Pro Bowl" are "Pro Bowl selections". The verb alone is not enough, because the samples
    that "were measured" are not "measurements".
    """
    passive = _FORMS["passive"].search(plain_form(question))
    if passive is None or len(counted) < 2 or search_terms(counted[-1]) != search_terms(passive["verb"]):
        return False
    modifiers = set(search_terms(" ".join(counted[:-1])))
    return bool(modifiers) and modifiers == set(search_terms(passive["rest"]))


def _is_plural(word: str) -> bool:
    return _FORMS["plural"].fullmatch(word) is not None


def _english_nouns(text: str) -> list[str]:
    """Return the noun phrase that opens a text, up to its plural noun."""
    words: list[str] = []
    for word in _WORD.findall(_FORMS["partitive"].sub("", text.strip()))[:_LONGEST_PHRASE]:
        if word in (",", "and", "or") and words and not _is_plural(words[-1]):
            continue  # a list of adjectives
        if word in stop_words() or not word[0].isalpha() or _FORMS["ends_phrase"].fullmatch(word):
            break
        if words and _is_plural(words[-1]) and not _is_plural(word):
            break
        words.append(word)
    return words


def _is_chinese_noun(tagged: tuple[str, str]) -> bool:
    return tagged[1][0] in "nj" or tagged[1] in ("vn", "an", "eng")


def _chinese_nouns(text: str, *, up_to_verb: bool = False) -> list[str]:
    """Return the nouns of the phrase that opens a text, as in "不同的测量指标"."""
    import rjieba

    # The phrase ends at punctuation, a conjunction, a preposition, an adverb or another number.
    phrase = takewhile(lambda tagged: tagged[1][0] not in "xcpdm" and tagged[0] not in "是有", rjieba.tag(text.strip()))
    nouns: list[str] = []
    for tagged in phrase:
        if _is_chinese_noun(tagged):
            nouns.append(tagged[0])
        elif tagged[1] == "v" and (nouns or up_to_verb):
            break
    return nouns


def _last_chinese_noun(text: str) -> list[str]:
    """Return the noun that a following number counts, as in "样本数量为", "样本共有" and "共有样本"."""
    import rjieba

    tagged = rjieba.tag(_FORMS["leads_to_number"].sub("", text))
    return [tagged[-1][0]] if tagged and _is_chinese_noun(tagged[-1]) else []
