"""Checks for small edits that change a question although its content words stay: "pay for" and "pay with".

Embedding and entailment models hardly notice such edits. If no keyword differs, the edit is assumed to be deliberate.
"""

from itertools import pairwise

from workbench.text import english
from workbench.text.alignment import Alignment, Sides
from workbench.text.terms import CONTENT, Term
from workbench.text.tokenize import TokenizedText

# With more shared content words than this, the context settles what a preposition means.
_SHORT_QUESTION = 7
_MAX_EDITED_TERMS = 4


def check_function_words(pair: Alignment) -> Sides | None:
    """Return the terms of the first small edit that changes the meaning, or None if there is no such edit."""
    if any(pair.unmatched_keywords):
        return _changed_degree(pair)
    for find in (_changed_preposition, _changed_main_verb, _changed_article, _changed_list_comma, _changed_participle):
        if sides := find(pair):
            return sides
    return None


def check_mentioned_words(pair: Alignment) -> Sides | None:
    """Require identical words in questions about words ("what rhymes with big") and in those with no content word."""
    lexicon = pair.lexicon
    terms = pair.a + pair.b
    keys = {term.key for term in terms}
    if keys & lexicon.verbatim or not any(term.kind in CONTENT for term in terms):
        terms_a = _without_opening(pair.texts[0].terms)
        terms_b = _without_opening(pair.texts[1].terms)
    elif keys & lexicon.mention:
        ignored = lexicon.mention | lexicon.light
        terms_a = [term for term in pair.a if term.kind in CONTENT and term.key not in ignored]
        terms_b = [term for term in pair.b if term.kind in CONTENT and term.key not in ignored]
    else:
        return None
    spellings_a = [term.spelling for term in terms_a]
    spellings_b = [term.spelling for term in terms_b]
    if spellings_a == spellings_b:
        return None
    only_a = [term for term in terms_a if term.spelling not in spellings_b]
    only_b = [term for term in terms_b if term.spelling not in spellings_a]
    return only_a, only_b


def _without_opening(terms: list[Term]) -> list[Term]:
    """Remove punctuation, and an English opening such as "Please can you" if a content word follows it."""
    first_content = next((index for index, term in enumerate(terms) if term.kind in CONTENT), 0)
    start = first_content if terms and terms[first_content].key.isascii() else 0
    return [term for term in terms[start:] if term.kind != "pause"]


def _changed_participle(pair: Alignment) -> Sides | None:
    """Find an edit such as "charging" and "charged"."""
    if pair.only_a or pair.only_b:
        return None
    for index_a, index_b in pair.pairs:
        term_a = pair.a[index_a]
        term_b = pair.b[index_b]
        has_ing_form = term_a.text.endswith("ing") or term_b.text.endswith("ing")
        if has_ing_form and english.is_past(term_a) != english.is_past(term_b):
            return [term_a], [term_b]
    return None


def _changed_degree(pair: Alignment) -> Sides | None:
    """Find an edit such as "high" and "higher", or "boring" and "bored"."""
    keywords_a, keywords_b = pair.unmatched_keywords
    for term_a in keywords_a:
        for term_b in keywords_b:
            are_participles = _is_ing_form_of(term_a, term_b) or _is_ing_form_of(term_b, term_a)
            if are_participles or english.lemma(term_a.key) == english.lemma(term_b.key):
                return [term_a], [term_b]
    return None


def _is_ing_form_of(term: Term, past_form: Term) -> bool:
    return term.text.endswith("ing") and past_form.text == term.text.removesuffix("ing") + "ed"


def _changed_preposition(pair: Alignment) -> Sides | None:
    """Find a function word that was replaced by one with another meaning, such as "for" by "with"."""
    if pair.shared_content > _SHORT_QUESTION or len(pair.only_a) + len(pair.only_b) > _MAX_EDITED_TERMS:
        return None
    for meanings in pair.lexicon.contrasts:
        terms_a = [term for term in pair.only_a if term.key in meanings]
        terms_b = [term for term in pair.only_b if term.key in meanings]
        if not (terms_a and terms_b):
            continue
        meanings_a = {meanings[term.key] for term in terms_a}
        if meanings_a.isdisjoint(meanings[term.key] for term in terms_b):
            return terms_a, terms_b
    return None


def _changed_main_verb(pair: Alignment) -> Sides | None:
    """Find a Chinese function word that was put between "how" and its verb: 怎么备份数据 and 怎么用备份的数据."""
    for (index_a, index_b), (next_a, next_b) in pairwise(pair.pairs):
        if pair.a[index_a].key != "怎么" or index_b >= next_b:
            continue
        between_a = pair.a[index_a + 1 : next_a]
        between_b = pair.b[index_b + 1 : next_b]
        if [term.key for term in between_a + between_b] in (["用"], ["叫"]):
            return between_a, between_b
    return None


def _articles(text: TokenizedText) -> dict[str, list[Term]]:
    """Map the key of each word that follows an article to a list with that article."""
    return {word.key: [article] for article, word in pairwise(text.terms) if article.key in ("a", "an", "the")}


def _changed_article(pair: Alignment) -> Sides | None:
    """Find an edit such as "a moon" and "the moon", or "an iron" and "iron"."""
    if pair.only_a or pair.only_b or pair.shared_content > 3:
        return None
    articles_a = _articles(pair.texts[0])
    articles_b = _articles(pair.texts[1])
    for noun in sorted(articles_a.keys() | articles_b.keys()):
        article_a = articles_a.get(noun, [])
        article_b = articles_b.get(noun, [])
        kinds = sorted("the" if term.key == "the" else "a" for term in article_a + article_b)
        # People drop articles when they type quickly, so a missing one counts only in a sentence with punctuation.
        are_punctuated = all(text.terms[-1].kind == "pause" for text in pair.texts)
        if kinds == ["a", "the"] or (kinds == ["a"] and are_punctuated and pair.shared_content <= 2):
            return article_a, article_b
    return None


def _changed_list_comma(pair: Alignment) -> Sides | None:
    """Find an edit such as "chocolate, milk and eggs" and "chocolate milk and eggs"."""
    matched_words = (match for match in pair.pairs if pair.a[match[0]].kind != "pause")
    for (index_a, index_b), (next_a, next_b) in pairwise(matched_words):
        between = pair.a[index_a + 1 : next_a] + pair.b[index_b + 1 : next_b]
        if len(between) != 1 or pair.a[index_a].kind != "word" or pair.a[next_a].kind != "word":
            continue
        mark = between[0].text
        is_english_list = mark == "," and any(term.key in ("and", "or") for term in pair.a[next_a : next_a + 3])
        if is_english_list or mark == "、":
            return pair.a[index_a : next_a + 1], pair.b[index_b : next_b + 1]
    return None
