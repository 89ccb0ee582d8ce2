"""Building the tokenised prompt, and entity linking: which tokens are the graph's entities and facts."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from workbench.attention.backend import AttentionKind
from workbench.attention.examples import GraphExample
from workbench.errors import InputError
from workbench.graph import Triple
from workbench.text.normalize import has_chinese
from workbench.text.sentences import Range, sentences


class _PromptTemplate(NamedTuple):
    """The fixed words of a prompt. The model's answer continues the `cue`."""

    before_question: str
    after_question: str
    cue: str


_ENGLISH_TEMPLATE = _PromptTemplate("\n\nQuestion: ", "\nAnswer with the name only.", "The answer is")
_CHINESE_TEMPLATE = _PromptTemplate("\n\n问题：", "\n只回答名称。", "答案是")
_PLACEHOLDER = "\ue000"
_MAX_SENTENCE_GAP = 3  # In prose, a fact's object may be named this many sentences after its subject.


class FactLocation(NamedTuple):
    """Where the text states a fact, as token ranges: its sentence, and the names of its subject and object there."""

    sentence: range
    subject: list[range]
    object: list[range]


class Unlinked(NamedTuple):
    """The parts of a graph that were not found in the text.

    Attributes:
        entities: The entities that the text never names.
        triples: The triples whose subject and object the text does not name together.
    """

    entities: list[str]
    triples: list[Triple]


@dataclass(frozen=True, eq=False, repr=False)
class LinkedPrompt:
    """A tokenised prompt in which the graph's entities and facts can be located.

    Attributes:
        example: The example that it was built from.
        text: The whole prompt, after the chat template.
        ids: The token ids.
        offsets: The characters of each token. Special tokens that were added around the text have none.
        context_span: The characters of the example's text.
        question_span: The characters of the question.
        cue_length: How many tokens at the end lead into the answer, as "The answer is" does.
    """

    example: GraphExample
    text: str
    ids: list[int]
    offsets: list[Range]
    context_span: Range
    question_span: Range
    cue_length: int

    @cached_property
    def _text_tokens(self) -> tuple[list[int], list[int], list[int]]:
        """The positions, start offsets and end offsets of the tokens that have characters."""
        positions = [position for position, (start, end) in enumerate(self.offsets) if end > start]
        starts = [self.offsets[position][0] for position in positions]
        ends = [self.offsets[position][1] for position in positions]
        return positions, starts, ends

    def tokens(self, start: int, end: int) -> range:
        """Return the tokens that overlap a span of characters."""
        positions, starts, ends = self._text_tokens
        first = bisect_right(ends, start)
        last = bisect_left(starts, end) - 1
        return range(positions[first], positions[last] + 1) if first <= last else range(0)

    def text_at(self, tokens: range) -> str:
        """Return the characters of a range of tokens."""
        return self.text[self.offsets[tokens.start][0] : self.offsets[tokens[-1]][1]]

    @property
    def context_tokens(self) -> range:
        """The tokens of the example's text."""
        return self.tokens(*self.context_span)

    @property
    def question_tokens(self) -> range:
        """The tokens of the question."""
        return self.tokens(*self.question_span)

    @cached_property
    def mentions(self) -> list[tuple[str, range]]:
        """Each mention of an entity in the example's text, with its tokens."""
        mentions = self.example.graph.mentions(self.text, *self.context_span)
        return [(entity, self.tokens(start, end)) for entity, start, end in mentions]

    @cached_property
    def question_entities(self) -> list[tuple[str, range]]:
        """Each mention of an entity in the question, with its tokens."""
        offset = self.question_span[0]
        mentions = self.example.question_entities
        return [(entity, self.tokens(offset + start, offset + end)) for entity, start, end in mentions]

    @cached_property
    def sentences(self) -> list[range]:
        """The tokens of each sentence of the text. A line break always ends one. A full stop in a name does not."""
        inside_names = {position for _, span in self.mentions for position in span[1:]}
        boundaries = {self.context_tokens.start}
        line_start, context_end = self.context_span
        for line in self.text[line_start:context_end].split("\n"):
            for start, end in sentences(self.text, line_start, line_start + len(line)):
                boundary = self.tokens(start, end).stop
                if boundary and boundary not in inside_names:
                    boundaries.add(boundary)
            line_start += len(line) + 1
        return [range(start, end) for start, end in pairwise(sorted(boundaries))]

    @cached_property
    def fact_locations(self) -> dict[Triple, list[FactLocation]]:
        """For each triple, the sentences that name both its subject and its object.

        If prose has no such sentence, the nearest ones count that name the object after the subject was named, as in
        "Ann is a chemist. She works for Acme."
        """
        names = self._names_by_sentence()
        max_gap = _MAX_SENTENCE_GAP if self.example.prose else 0
        locations: dict[Triple, list[FactLocation]] = {}
        for triple in self.example.graph.triples:
            subject_names = names.get(triple.subject, {})
            object_names = names.get(triple.object, {})
            for gap in range(max_gap + 1):
                locations[triple] = [
                    FactLocation(self.sentences[index], subject_names.get(index, []), spans)
                    for index, spans in object_names.items()
                    if index - gap in subject_names
                ]
                if locations[triple]:
                    break
        return locations

    def _names_by_sentence(self) -> dict[str, dict[int, list[range]]]:
        """Return the tokens of the mentions, by entity and then by the index of their sentence."""
        sentence_ends = [sentence.stop for sentence in self.sentences]
        names: dict[str, dict[int, list[range]]] = {}
        for entity, span in self.mentions:
            index = min(len(sentence_ends) - 1, bisect_right(sentence_ends, span.start))
            names.setdefault(entity, {}).setdefault(index, []).append(span)
        return names

    @property
    def unlinked(self) -> Unlinked:
        """The entities and triples that were not found in the text."""
        mentioned = {entity for entity, _ in self.mentions}
        entities = [entity for entity in self.example.graph.network if entity not in mentioned]
        triples = [triple for triple, locations in self.fact_locations.items() if not locations]
        return Unlinked(entities, triples)

    def check_links(self) -> None:
        """Raise `InputError` unless the question and the text each name an entity of the graph."""
        if not self.question_entities:
            raise InputError(f"the question “{self.example.question:.80}” names no entity of the graph: add an alias")
        if not self.mentions:
            raise InputError(f"the text for “{self.example.question:.80}” names no entity of the graph: add aliases")

    def words(self) -> list[tuple[str, range]]:
        """Return the prompt as readable pieces with their tokens. The tokens of one Chinese character are one piece."""
        first_tokens = []
        covered = 0
        for position, (start, end) in enumerate(self.offsets):
            if start >= covered or end == start:
                first_tokens.append(position)
            covered = max(covered, end)
        spans = [range(first, stop) for first, stop in pairwise([*first_tokens, len(self.offsets)])]
        return [(self.text_at(span), span) for span in spans]


def build_prompt(example: GraphExample, tokenizer: Any, kind: AttentionKind) -> LinkedPrompt:
    """Build the prompt for a decoder ("causal"), an encoder-decoder ("cross") or an encoder ("encoder")."""
    template = _CHINESE_TEMPLATE if has_chinese(example.question) else _ENGLISH_TEMPLATE
    is_chat = kind == "causal" and bool(tokenizer.chat_template)
    prefix, suffix = _chat_wrapping(tokenizer) if is_chat else ("", "\n")
    cues = {"causal": template.cue, "cross": "", "encoder": f"{template.cue} {tokenizer.mask_token}."}
    cue = cues[kind]
    content = example.text + template.before_question + example.question + template.after_question

    # Each part is tokenised separately, so that user text that looks like a special token stays plain text.
    text = ""
    ids: list[int] = []
    offsets: list[Range] = []
    for part, is_user_text in ((prefix, False), (content, True), (suffix + cue, False)):
        encoded = tokenizer(
            part,
            add_special_tokens=False,
            return_offsets_mapping=True,
            split_special_tokens=is_user_text,
            verbose=False,
        )
        ids += encoded["input_ids"]
        offsets += [(len(text) + start, len(text) + end) for start, end in encoded["offset_mapping"]]
        text += part
    cue_length = sum(start >= len(text) - len(cue) for start, _ in offsets)

    if not is_chat:
        opening, closing = _special_tokens(tokenizer)
        if kind == "causal":
            closing = []  # A decoder has to continue the prompt.
        ids = opening + ids + closing
        offsets = [(0, 0)] * len(opening) + offsets + [(len(text), len(text))] * len(closing)

    context_end = len(prefix) + len(example.text)
    question_start = context_end + len(template.before_question)
    question_span = (question_start, question_start + len(example.question))
    return LinkedPrompt(example, text, ids, offsets, (len(prefix), context_end), question_span, cue_length)


def _chat_wrapping(tokenizer: Any) -> tuple[str, str]:
    """Return the text that the chat template puts before and after a user's message."""
    messages = [{"role": "user", "content": _PLACEHOLDER}]
    text = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False, enable_thinking=False)
    prefix, _, suffix = text.partition(_PLACEHOLDER)
    return prefix, suffix


def _special_tokens(tokenizer: Any) -> tuple[list[int], list[int]]:
    """Return the ids that the tokeniser puts before and after a text, such as [CLS] and [SEP]."""
    encoded = tokenizer("a", return_special_tokens_mask=True)
    is_special = encoded["special_tokens_mask"]
    text_start = is_special.index(0)
    text_end = len(is_special) - is_special[::-1].index(0)
    return encoded["input_ids"][:text_start], encoded["input_ids"][text_end:]
