"""The check for semantic roles: does a change of word order or direction change who does what to whom?"""

from itertools import combinations, pairwise

from workbench.text.alignment import Alignment, Sides
from workbench.text.terms import CONTENT, Term

_CONJUNCTIONS = frozenset({"and", "or", "和", "与", "跟", "或"})
_THIRD_PERSONS = frozenset({"who", "he", "she", "they"})
_SUBJECT_AND_OBJECT_FORMS = ({"i", "me"}, {"we", "us"}, {"he", "him"}, {"she", "her"}, {"they", "them"})
_OBJECT_PRONOUNS = frozenset({"me", "us", "him", "them"})
# With up to this many shared content words, any one phrase may move. In longer text it must start with a preposition.
_SHORT_QUESTION = 6

# The index of a matched term in the first question, and its index in the second.
Match = tuple[int, int]
# Two matched terms that are in this order in the first question, and in the opposite order in the second.
Inversion = tuple[Match, Match]


def check_roles(pair: Alignment) -> Sides | None:
    """Return the terms that have different roles in the two questions, or None if there are no such terms."""
    if pair.same_words:
        return None
    if sides := _changed_direction(pair):
        return sides
    inversions = [
        (first, second)
        for first, second in combinations(pair.pairs, 2)
        if first[1] > second[1] and not _are_coordinated(pair, first, second)
    ]
    for first, second in inversions:
        if _swapped_roles(pair, first, second):
            return _terms_of(pair, first, second)
    content_inversions = [
        (first, second)
        for first, second in inversions
        if pair.a[first[0]].kind in CONTENT and pair.a[second[0]].kind in CONTENT
    ]
    if content_inversions and not _only_one_phrase_moved(pair, content_inversions):
        return _terms_of(pair, *content_inversions[0])
    if pair.texts[0].chinese:
        return _changed_chinese_roles(pair, inversions)
    return _swapped_with_pronoun(pair)


def _terms_of(pair: Alignment, first: Match, second: Match) -> Sides:
    """Return the two terms of an inversion, in the order in which each question has them."""
    return [pair.a[first[0]], pair.a[second[0]]], [pair.b[second[1]], pair.b[first[1]]]


def _changed_direction(pair: Alignment) -> Sides | None:
    """Find a word such as "from" or "to" that was added or replaced."""
    directions_a, directions_b = pair.unmatched("direction")
    if any(term.key != "从" for term in directions_a + directions_b) or _lost_chinese_direction(pair):
        return directions_a, directions_b
    links_a, links_b = pair.unmatched("link")
    if [term.key for term in links_a + links_b] == ["from"]:
        return links_a, links_b
    for index_a, index_b in pair.pairs:
        if not (index_a and index_b and pair.a[index_a].kind in CONTENT):
            continue
        prepositions = {pair.a[index_a - 1].key, pair.b[index_b - 1].key}
        if "from" in prepositions and prepositions & {"to", "into"}:
            return pair.a[index_a - 1 : index_a + 1], pair.b[index_b - 1 : index_b + 1]
    return None


def _lost_chinese_direction(pair: Alignment) -> bool:
    """从 (from) may be left out only where 到 (to) still shows the direction."""
    return any(term.key == "从" for term in pair.only_a + pair.only_b) and all(term.key != "到" for term in pair.a)


def _are_coordinated(pair: Alignment, first: Match, second: Match) -> bool:
    """Whether two inverted terms are only the two sides of an "and" or an "or", which may swap."""
    return _is_coordination(pair.a[first[0] : second[0] + 1]) and _is_coordination(pair.b[second[1] : first[1] + 1])


def _is_coordination(terms: list[Term]) -> bool:
    words = [term for term in terms if term.key not in _CONJUNCTIONS]
    has_one_conjunction = len(terms) == len(words) + 1
    if not has_one_conjunction or not all(word.kind in CONTENT for word in words):
        return False
    return len(words) <= 2 or all(word.kind == "name" for word in words)


def _swapped_roles(pair: Alignment, first: Match, second: Match) -> bool:
    """Whether two inverted terms took each other's role."""
    start_a, end_b = first
    end_a, start_b = second
    terms = pair.a[start_a], pair.a[end_a]
    kinds = {terms[0].kind, terms[1].kind}
    is_chinese = pair.texts[0].chinese
    if "direction" in kinds or (is_chinese and kinds & {"negation", "bound"}):
        return bool(kinds & CONTENT)
    if _changed_scope(pair, first, second) or _changed_scope(pair, second, first):
        return True
    if "code" in kinds and end_a == start_a + 1:  # i++ is not ++i.
        return True
    if kinds & {"link", "pause", "modal"}:
        return False

    # English grammar moves "I" and most question words. They swap roles only with a pronoun or a name.
    moves_freely = any(term.kind in ("person", "ask") and term.key not in _THIRD_PERSONS for term in terms)
    if moves_freely and not is_chinese and not kinds <= {"person", "name"}:
        return False
    if any(start_a < index_a < end_a and start_b < index_b < end_b for index_a, index_b in pair.pairs):
        return True  # They swapped around a word that stayed between them.
    if not kinds <= CONTENT:
        return False
    between_a = pair.a[start_a + 1 : end_a]
    between_b = pair.b[start_b + 1 : end_b]
    if _has_unmatched_content(between_a, pair.only_a) and _has_unmatched_content(between_b, pair.only_b):
        return True  # They swapped around a verb that was reworded.
    if len(kinds) == 1 and kinds != {"word"}:
        return True  # They are two names, two numbers or the like.

    # Neighbours may not swap. In Chinese a topic may move to the front, but two single characters may not swap.
    may_be_topic = is_chinese and len(terms[0].key + terms[1].key) > 2
    return not (between_a or between_b or may_be_topic)


def _has_unmatched_content(terms: list[Term], unmatched: list[Term]) -> bool:
    return any(term.kind in CONTENT and term in unmatched for term in terms)


def _changed_scope(pair: Alignment, moved: Match, passed: Match) -> bool:
    """Whether a moved "not" or "only" now applies to something else, or a moved pronoun changed its case."""
    index_a, index_b = moved
    term = pair.a[index_a]
    passed_term = pair.a[passed[0]]
    if term.kind == "bound":
        return passed_term.kind in ("negation", "person")
    if term.kind == "negation":
        return passed_term.key == "都" or _is_before_to(pair.a, index_a) != _is_before_to(pair.b, index_b)
    if term.kind == "person" and passed_term.kind == "word":
        return {term.text.lower(), pair.b[index_b].text.lower()} in _SUBJECT_AND_OBJECT_FORMS
    return False


def _is_before_to(terms: list[Term], index: int) -> bool:
    return index + 1 < len(terms) and terms[index + 1].key == "to"


def _only_one_phrase_moved(pair: Alignment, inversions: list[Inversion]) -> bool:
    """Whether all inversions come from two neighbouring phrases that swapped, as in "to reset it in Linux"."""
    earlier = sorted({first for first, _ in inversions})
    later = sorted({second for _, second in inversions})
    if len(inversions) != len(earlier) * len(later):
        return False
    if not (_keeps_order(earlier) and _keeps_order(later)):
        return False
    if pair.shared_content <= _SHORT_QUESTION:
        return True
    return _is_prepositional_phrase(pair, earlier) or _is_prepositional_phrase(pair, later)


def _keeps_order(matches: list[Match]) -> bool:
    return all(first[1] <= second[1] for first, second in pairwise(matches))


def _is_prepositional_phrase(pair: Alignment, matches: list[Match]) -> bool:
    """Whether the terms follow the same preposition in both questions, and span the same length."""
    start_a, start_b = matches[0]
    end_a, end_b = matches[-1]
    if start_a == 0 or start_b == 0:
        return False
    preposition = pair.a[start_a - 1]
    if preposition.kind != "link" or preposition.key in _CONJUNCTIONS:
        return False
    return preposition.key == pair.b[start_b - 1].key and end_a - start_a == end_b - start_b


def _swapped_with_pronoun(pair: Alignment) -> Sides | None:
    """Find a noun that swapped roles with its owner, as in "I call my doctor" and "my doctor calls me"."""
    objects_a = [term for term in pair.a if term.kind == "person" and term.text.lower() in _OBJECT_PRONOUNS]
    objects_b = [term for term in pair.b if term.kind == "person" and term.text.lower() in _OBJECT_PRONOUNS]
    if bool(objects_a) == bool(objects_b):
        return None
    for index_a, index_b in pair.pairs:
        before_a = pair.a[:index_a]
        before_b = pair.b[:index_b]
        follows_pronoun = any(before and before[-1].kind == "person" for before in (before_a, before_b))
        if pair.a[index_a].kind not in CONTENT or not follows_pronoun:
            continue
        # The noun is the subject if it is the first content word. It must be that only where the owner is the object.
        is_subject_a = not any(term.kind in CONTENT for term in before_a)
        is_subject_b = not any(term.kind in CONTENT for term in before_b)
        if is_subject_a == bool(objects_a) and is_subject_b == bool(objects_b):
            return [pair.a[index_a], *objects_a], [pair.b[index_b], *objects_b]
    return None


def _changed_chinese_roles(pair: Alignment, inversions: list[Inversion]) -> Sides | None:
    """Find a change of subject or object in Chinese, which marks both by position alone.

    A thing may move before its verb as the topic (密码忘了). A person who does so is read as the subject (买家找不到),
    and a pronoun that only one question has after a verb gives that verb another object (联系不上我).
    """
    from workbench.text import chinese

    objects = _added_objects(pair.a, pair.only_a), _added_objects(pair.b, pair.only_b)
    if any(objects):
        return objects
    for first, second in inversions:
        for (index_a, index_b), passed in ((first, second), (second, first)):
            moved = pair.a[index_a]
            # A modifier moves together with its noun, as 客户 does in 客户资料.
            is_modifier = (index_a + 1, index_b + 1) in pair.pairs and pair.a[index_a + 1].kind in CONTENT
            is_actor = moved.kind in CONTENT and chinese.is_actor(moved.key)
            if is_actor and not is_modifier and chinese.may_take_object(pair.a[passed[0]]):
                return _terms_of(pair, first, second)
    return None


def _added_objects(terms: list[Term], unmatched: list[Term]) -> list[Term]:
    """Return the unmatched pronouns that end a clause, where they can only be objects."""
    objects = []
    for index, (previous, term) in enumerate(pairwise(terms), 1):
        if term.kind != "person" or term not in unmatched or previous.kind == "pause":
            continue
        if index + 1 == len(terms) or terms[index + 1].kind in ("pause", "ask"):
            objects.append(term)
    return objects
