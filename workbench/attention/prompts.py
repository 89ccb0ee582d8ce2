"""The prompt as the model gets it, and which of its tokens are the graph's entities and facts."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from workbench.attention.examples import GraphExample
from workbench.errors import InputError
from workbench.graph import Triple
from workbench.text.normalize import has_chinese
from workbench.text.sentences import Range, sentences

# What follows the facts, and the words that the answer continues.
_FRAMES = {
    False: ("\n\nQuestion: ", "\nAnswer with the name only.", "The answer is"),
    True: ("\n\n问题：", "\n只回答名称。", "答案是"),
}
_SLOT = "\ue000"


class Place(NamedTuple):
    """Where the text states a fact, in tokens: its sentence, and the names of its two ends there."""

    sentence: range
    subject: list[range]
    object: list[range]


class Unlinked(NamedTuple):
    entities: list[str]  # that the text never names
    triples: list[Triple]  # whose two ends it does not name together


@dataclass(frozen=True, eq=False, repr=False)
class Prompt:
    """`body` and `asked` are the offsets of the text and the question. The last `cue` tokens lead into the answer."""

    example: GraphExample
    text: str
    ids: list[int]
    offsets: list[Range]
    body: Range
    asked: Range
    cue: int

    @cached_property
    def _real(self) -> tuple[list[int], list[int], list[int]]:
        """Tokens that were added around the text have no characters."""
        real = [(at, start, end) for at, (start, end) in enumerate(self.offsets) if end > start]
        return [one[0] for one in real], [one[1] for one in real], [one[2] for one in real]

    def tokens(self, start: int, end: int) -> range:
        """Those that overlap a span of characters."""
        places, starts, ends = self._real
        first, last = bisect_right(ends, start), bisect_left(starts, end) - 1
        return range(places[first], places[last] + 1) if first <= last else range(0)

    @cached_property
    def mentions(self) -> list[tuple[str, range]]:
        return [
            (entity, self.tokens(start, end))
            for entity, start, end in self.example.graph.mentions(self.text, *self.body)
        ]

    @cached_property
    def question_entities(self) -> list[tuple[str, range]]:
        return [
            (entity, self.tokens(self.asked[0] + a, self.asked[0] + b))
            for entity, a, b in self.example.question_entities
        ]

    @cached_property
    def sentences(self) -> list[range]:
        """A line always ends one. A full stop inside a name does not."""
        inside, ends, at = {at for _, span in self.mentions for at in span[1:]}, [], self.body[0]
        for line in self.text[slice(*self.body)].split("\n"):
            ends += [self.tokens(*span).stop for span in sentences(self.text, at, at + len(line))]
            at += len(line) + 1
        cuts = sorted({self.tokens(*self.body).start, *(end for end in ends if end and end not in inside)})
        return [range(start, end) for start, end in pairwise(cuts)]

    @cached_property
    def places(self) -> dict[Triple, list[Place]]:
        """Sentences that name both ends. Failing that, the nearest that names the object after one that names the
        subject, as in "Ann is a chemist. She works for Acme."."""
        stops, named = [sentence.stop for sentence in self.sentences], dict[str, dict[int, list[range]]]()
        for entity, span in self.mentions:
            named.setdefault(entity, {}).setdefault(min(len(stops) - 1, bisect_right(stops, span.start)), []).append(
                span
            )
        found = {}
        for triple in self.example.graph.triples:
            subject, object = named.get(triple.subject, {}), named.get(triple.object, {})
            gaps = ([at for at in object if at - gap in subject] for gap in range(1 if not self.example.prose else 4))
            chosen = next(filter(None, gaps), [])
            found[triple] = [Place(self.sentences[at], subject.get(at, []), object[at]) for at in chosen]
        return found

    @property
    def unlinked(self) -> Unlinked:
        named = {entity for entity, _ in self.mentions}
        missing = [entity for entity in self.example.graph.network if entity not in named]
        return Unlinked(missing, [triple for triple, places in self.places.items() if not places])

    def check_links(self) -> None:
        if not self.question_entities:
            raise InputError(f"the question “{self.example.question:.80}” names no entity of the graph: add an alias")
        if not self.mentions:
            raise InputError(f"the text for “{self.example.question:.80}” names no entity of the graph: add aliases")

    def words(self) -> list[tuple[str, range]]:
        """Readable pieces with their tokens. The bytes of one Chinese character are one piece."""
        pieces, reached, numbers = [], 0, list[int]()
        for start, end in self.offsets:
            numbers.append(len(numbers) if start >= reached or end == start else numbers[-1])
            reached = max(reached, end)
        for first, run in groupby(numbers):
            span = range(first, first + len(list(run)))
            pieces.append((self.text[self.offsets[first][0] : self.offsets[span[-1]][1]], span))
        return pieces


def prompt_of(example: GraphExample, tokenizer: Any, kind: str) -> Prompt:
    """`kind` is "causal", "cross" for an encoder-decoder, or "encoder"."""
    lead, request, cue = _FRAMES[has_chinese(example.question)]
    chat = kind == "causal" and tokenizer.chat_template
    frame = f"{_SLOT}\n"
    if chat:
        turn = [{"role": "user", "content": _SLOT}]
        frame = tokenizer.apply_chat_template(turn, add_generation_prompt=True, tokenize=False, enable_thinking=False)
    before, _, after = frame.partition(_SLOT)
    cue = {"causal": cue, "cross": "", "encoder": f"{cue} {tokenizer.mask_token}."}[kind]
    asked = len(before) + len(example.text) + len(lead)
    content = f"{example.text}{lead}{example.question}{request}"
    text = before + content + after + cue
    # Each part on its own, so that a user's text that looks like a special token stays text.
    parts = [(before, False), (content, True), (after + cue, False)]
    ids, offsets, at = list[int](), list[Range](), 0
    for part, own in parts:
        found = tokenizer(
            part, add_special_tokens=False, return_offsets_mapping=True, split_special_tokens=own, verbose=False
        )
        ids += found["input_ids"]
        offsets += [(at + start, at + end) for start, end in found["offset_mapping"]]
        at += len(part)
    leading = sum(start >= len(text) - len(cue) for start, _ in offsets)
    if not chat:
        marks = tokenizer("a", return_special_tokens_mask=True)
        first, last = marks["special_tokens_mask"].index(0), marks["special_tokens_mask"][::-1].index(0)
        head, tail = (
            marks["input_ids"][:first],
            marks["input_ids"][len(marks["input_ids"]) - last :] * (kind != "causal"),
        )
        ids, offsets = head + ids + tail, [(0, 0)] * len(head) + offsets + [(len(text), len(text))] * len(tail)
    body = len(before), len(before) + len(example.text)
    return Prompt(example, text, ids, offsets, body, (asked, asked + len(example.question)), leading)
