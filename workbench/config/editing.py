"""Editing the text of a settings file, so that everything but the changed settings stays as the user wrote it.

Loading and dumping with ruamel.yaml is not enough. It changes indentation, and it attaches a comment to the value
before it, so replacing one section would delete the comment above the next.
"""

import re
import textwrap
from itertools import pairwise
from typing import Any, NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, SequenceNode

from workbench.config.base import Settings
from workbench.config.rendering import dump, plain_value, render

_COMMENT = re.compile(r"#.*")


class _Edit(NamedTuple):
    start: int
    end: int
    text: str


def edit_settings(text: str, old: Settings, new: Settings) -> str:
    """Return `text`, which holds the settings `old`, edited to hold `new`.

    Comments inside a value that is replaced move above it. The caller has to parse the result and compare it with
    `new`, because a changed value that has a YAML anchor also changes its aliases.
    """
    editor = _Editor(text)
    root = YAML(typ="safe", pure=True).compose(text)
    if root.flow_style:
        kept = [name for name in type(new).model_fields if getattr(new, name) is not None]
        editor.replace(root.start_mark.index, root.end_mark.index, render(new, kept), "")
    else:
        editor.edit_mapping(root, old, new, root.end_mark.index, root.end_mark.index)
    # Of two insertions at one place, the one that was made first belongs to the inner mapping and comes first.
    for edit in sorted(editor.edits, key=lambda edit: edit.start)[::-1]:
        text = text[: edit.start] + edit.text + text[edit.end :]
    return text


class _Editor:
    """Collects the edits of one text, which ends with a line break. Positions are indexes into that text."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.edits: list[_Edit] = []
        tokens = YAML(typ="safe", pure=True).scan(text)
        spans = ((token.start_mark.index, token.end_mark.index) for token in tokens)
        self._tokens = [(start, end) for start, end in spans if start < end]

    def edit_mapping(self, node: Any, old: Settings, new: Settings, limit: int, insert_at: int) -> None:
        """Edit a block mapping that ends before `limit`. Keys that it lacks are added at `insert_at`."""
        limits = [key.start_mark.index for key, _ in node.value[1:]] + [limit]
        entries = {}
        for (key, value), end in zip(node.value, limits, strict=True):
            entries[key.value] = (key, value, end)
        changed = [name for name in type(new).model_fields if getattr(old, name) != getattr(new, name)]
        for name in changed:
            if name in entries:
                self._edit_entry(*entries[name], old, new)
        if missing := [name for name in changed if name not in entries]:
            self._insert(insert_at, render(new, missing), node.value[0][0].start_mark.column)

    def _edit_entry(self, key: Any, value: Any, limit: int, old: Settings, new: Settings) -> None:
        name = key.value
        before = getattr(old, name)
        after = getattr(new, name)
        end = self._end_of_content(limit)
        next_line = self.text.index("\n", end) + 1
        is_alias = value.start_mark.index < key.start_mark.index
        is_block = isinstance(value, MappingNode | SequenceNode) and not value.flow_style and not is_alias
        if is_block and isinstance(before, Settings) and isinstance(after, Settings):
            self.edit_mapping(value, before, after, limit, next_line)
        elif is_block and isinstance(before, list) and isinstance(after, list) and after[: len(before)] == before:
            dash = self.text.rindex("-", 0, value.value[0].start_mark.index)
            self._insert(next_line, dump(plain_value(new, name)[len(before) :]), self._column(dash))
        else:
            replacement = render(new, [name], describe=False)
            self.replace(key.start_mark.index, end, replacement, render(old, [name]))

    def replace(self, start: int, end: int, replacement: str, generated: str) -> None:
        """Replace a span. Its comments are kept, except those that an export wrote, which occur in `generated`."""
        inside = [token for token in self._tokens if start <= token[0] < end]
        between = "\n".join(self.text[left[1] : right[0]] for left, right in pairwise(inside))
        descriptions = set(_COMMENT.findall(generated + replacement))
        comments = [f"{comment}\n" for comment in _COMMENT.findall(between) if comment not in descriptions]
        indented = textwrap.indent("".join(comments) + replacement, " " * self._column(start))
        self.edits.append(_Edit(start, end, indented.strip()))

    def _insert(self, position: int, lines: str, column: int) -> None:
        self.edits.append(_Edit(position, position, textwrap.indent(lines, " " * column)))

    def _end_of_content(self, limit: int) -> int:
        """Return the end of the last token before `limit`, which leaves out the comments that follow it."""
        end = max(end for start, end in self._tokens if start < limit)
        return len(self.text[:end].rstrip())

    def _column(self, position: int) -> int:
        return position - self.text.rfind("\n", 0, position) - 1
