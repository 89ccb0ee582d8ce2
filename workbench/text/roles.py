"""Who does what to whom: which changes of word order keep a question's meaning."""

from itertools import combinations, pairwise

from workbench.text.alignment import Alignment, Sides
from workbench.text.terms import CONTENT, Term

_CONJUNCTIONS = frozenset({"and", "or", "和", "与", "跟", "或"})
_ACTORS = frozenset({"who", "he", "she", "they"})
_CASES = ({"i", "me"}, {"we", "us"}, {"he", "him"}, {"she", "her"}, {"they", "them"})
_OBJECTS = frozenset({"me", "us", "him", "them"})
# Up to this many shared content words, any one phrase may move. In longer text it has to be marked as a phrase.
_SHORT = 6

Pair = tuple[int, int]


def traded_roles(pair: Alignment) -> Sides | None:
    """The terms whose order or marking gives them another role, if any."""
    if pair.same_words:
        return None
    directions = pair.left_over("direction")
    if any(term.key != "从" for side in directions for term in side) or _only_source_differs(pair):
        return directions
    links = pair.left_over("link")
    if [term.key for term in links[0] + links[1]] == ["from"]:
        return links
    for i, j in pair.pairs:
        markers = {pair.a[i - 1].key if i else "", pair.b[j - 1].key if j else ""}
        if pair.a[i].kind in CONTENT and "from" in markers and markers & {"to", "into"}:
            return pair.a[i - 1 : i + 1], pair.b[j - 1 : j + 1]
    crossed = [(x, y) for x, y in combinations(pair.pairs, 2) if x[1] > y[1] and not _coordinated(pair, x, y)]
    content = [(x, y) for x, y in crossed if pair.a[x[0]].kind in CONTENT and pair.a[y[0]].kind in CONTENT]
    culprit = next(((x, y) for x, y in crossed if _traded(pair, x, y)), None)
    if culprit is None and content and not _one_phrase_moved(pair, content):
        culprit = content[0]
    if culprit is None:
        return _chinese_roles(pair) if pair.texts[0].chinese else _traded_with_pronoun(pair)
    (i, j), (k, m) = culprit
    return [pair.a[i], pair.a[k]], [pair.b[m], pair.b[j]]


def _traded_with_pronoun(pair: Alignment) -> Sides | None:
    """ "I call my doctor" and "my doctor calls me": what is owned leads one question, and its owner is the object."""
    objects = [[t for t in side if t.kind == "person" and t.text.lower() in _OBJECTS] for side in (pair.a, pair.b)]
    if bool(objects[0]) == bool(objects[1]):
        return None
    for i, j in pair.pairs:
        before = pair.a[:i], pair.b[:j]
        if pair.a[i].kind in CONTENT and any(side and side[-1].kind == "person" for side in before):
            leads = [not any(term.kind in CONTENT for term in side) for side in before]
            if leads == [bool(objects[0]), bool(objects[1])]:
                return [pair.a[i], *objects[0]], [pair.b[j], *objects[1]]
    return None


def _chinese_roles(pair: Alignment) -> Sides | None:
    """Find a change of subject or object in Chinese, which marks both by position alone.

    A thing may move before its verb as the topic (密码忘了). A person who does so is read as the subject (买家找不到),
    and a pronoun that only one question has after a verb gives that verb another object (联系不上我).
    """
    from workbench.text import chinese

    objects = _added_objects(pair.a, pair.only_a), _added_objects(pair.b, pair.only_b)
    if any(objects):
        return objects
    for first, second in combinations(pair.pairs, 2):
        (i, j), (k, m) = first, second
        if j < m or _coordinated(pair, first, second):
            continue
        for (moved, moved_to), passed in ((first, pair.a[k]), (second, pair.a[i])):
            # A modifier moves together with its noun, as 客户 does in 客户资料.
            is_modifier = (moved + 1, moved_to + 1) in pair.pairs and pair.a[moved + 1].kind in CONTENT
            is_actor = pair.a[moved].kind in CONTENT and chinese.is_actor(pair.a[moved].key)
            if is_actor and not is_modifier and chinese.may_take_object(passed):
                return [pair.a[i], pair.a[k]], [pair.b[m], pair.b[j]]
    return None


def _added_objects(terms: list[Term], left_over: list[Term]) -> list[Term]:
    """Return the left-over pronouns that end a clause, where they can only be objects."""
    return [
        term
        for before, term, after in zip(terms, terms[1:], [*terms[2:], None], strict=False)
        if term.kind == "person"
        and term in left_over
        and before.kind != "pause"
        and (after is None or after.kind in ("pause", "ask"))
    ]


def _only_source_differs(pair: Alignment) -> bool:
    """从 (from) is optional only where 到 (to) still shows the direction."""
    return any(term.key == "从" for term in pair.only_a + pair.only_b) and all(term.key != "到" for term in pair.a)


def _coordinated(pair: Alignment, x: Pair, y: Pair) -> bool:
    """Whether two terms are only the sides of an "and" or an "or", which may swap."""

    def joined(terms: list[Term], first: int, last: int) -> bool:
        span = terms[first : last + 1]
        sides = [term for term in span if term.key not in _CONJUNCTIONS]
        one_each = len(sides) <= 2 or all(term.kind == "name" for term in sides)
        return len(span) == len(sides) + 1 and one_each and all(term.kind in CONTENT for term in sides)

    return joined(pair.a, x[0], y[0]) and joined(pair.b, y[1], x[1])


def _traded(pair: Alignment, first: Pair, second: Pair) -> bool:
    """Whether two terms that changed order took each other's place."""
    (i, j), (k, m) = first, second
    x, y = pair.a[i], pair.a[k]
    kinds, chinese = {x.kind, y.kind}, pair.texts[0].chinese
    if "direction" in kinds or (chinese and kinds & {"negation", "bound"}):
        return bool(kinds & CONTENT)
    if _rescoped(pair, first, second) or ("code" in kinds and k == i + 1):  # i++ and ++i
        return True
    # "I" and most question words wander with the grammar. They take a role only against their own kind or a name.
    wanders = any(term.kind in ("person", "ask") and term.key not in _ACTORS for term in (x, y))
    if kinds & {"link", "pause", "modal"} or (wanders and not chinese and not kinds <= {"person", "name"}):
        return False
    if any(i < p < k and m < q < j for p, q in pair.pairs):
        return True
    if not kinds <= CONTENT:
        return False
    gaps = (pair.a[i + 1 : k], pair.only_a), (pair.b[m + 1 : j], pair.only_b)
    if all(any(term.kind in CONTENT and term in loose for term in gap) for gap, loose in gaps):
        return True  # around a reworded verb
    movable = chinese and len(x.key + y.key) > 2  # a Chinese topic may go first, but two characters may not swap
    return (len(kinds) == 1 and kinds != {"word"}) or not (gaps[0][0] or gaps[1][0] or movable)


def _rescoped(pair: Alignment, first: Pair, second: Pair) -> bool:
    """Whether "not" or "only" now governs something else, or a pronoun went from object to subject."""
    for (i, j), (other, _) in ((first, second), (second, first)):
        this, that = pair.a[i], pair.a[other]
        if this.kind == "bound" and that.kind in ("negation", "person"):
            return True
        before_to = [[term.key for term in side[at + 1 : at + 2]] == ["to"] for side, at in ((pair.a, i), (pair.b, j))]
        if this.kind == "negation" and (that.key == "都" or before_to[0] != before_to[1]):
            return True
        if this.kind == "person" and that.kind == "word" and {this.text.lower(), pair.b[j].text.lower()} in _CASES:
            return True
    return False


def _one_phrase_moved(pair: Alignment, crossed: list[tuple[Pair, Pair]]) -> bool:
    """Whether all crossings come from two neighbouring runs of words that swapped, as in "to reset it in Linux"."""
    early, late = sorted({x for x, _ in crossed}), sorted({y for _, y in crossed})
    if len(crossed) != len(early) * len(late) or any(x[1] > y[1] for run in (early, late) for x, y in pairwise(run)):
        return False
    if pair.shared_content <= _SHORT:
        return True
    return any(_is_phrase(pair, run) for run in (early, late))


def _is_phrase(pair: Alignment, run: list[Pair]) -> bool:
    (i, j), (k, m) = run[0], run[-1]
    if not (i and j and pair.a[i - 1].kind == "link" and pair.a[i - 1].key == pair.b[j - 1].key):
        return False
    return pair.a[i - 1].key not in _CONJUNCTIONS and k - i == m - j
