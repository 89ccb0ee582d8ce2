"""The numbers that Word shows before list items and clauses. The file stores only the rules for them."""

import re
from typing import Any

from docx.oxml.ns import qn

_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}
_LARGEST_SPELT = 4000


class ListNumbering:
    """Counts the numbered paragraphs of one document, in order."""

    def __init__(self, definitions: list[Any]) -> None:
        """Take the children of the document's numbering part."""
        abstract = {
            element.get(qn("w:abstractNumId")): element for element in definitions if element.tag == qn("w:abstractNum")
        }
        self._lists: dict[str, tuple[str, dict[int, Any]]] = {}
        self._restarts: dict[str, dict[int, int]] = {}
        self._counters: dict[str, dict[int, int]] = {}
        for instance in definitions:
            abstract_id = _child_value(instance, "w:abstractNumId")
            if instance.tag == qn("w:num") and abstract_id in abstract:
                list_id = instance.get(qn("w:numId"))
                levels = [*abstract[abstract_id].iter(qn("w:lvl")), *instance.iter(qn("w:lvl"))]
                self._lists[list_id] = (abstract_id, {int(level.get(qn("w:ilvl"))): level for level in levels})
                self._restarts[list_id] = {
                    int(start.getparent().get(qn("w:ilvl"))): int(start.get(qn("w:val")))
                    for start in instance.iter(qn("w:startOverride"))
                }

    def next_label(self, list_id: str, depth: int) -> str | None:
        """Count a paragraph. Return its label, such as "12.3", "" for a bullet, or None if it is in no list."""
        abstract_id, levels = self._lists.get(list_id, ("", {}))
        if depth not in levels:
            return None
        counters = self._counters.setdefault(abstract_id, {})
        following = counters[depth] + 1 if depth in counters else _start_of(levels[depth])
        counters[depth] = self._restarts[list_id].pop(depth, following)
        for deeper in [other for other in counters if other > depth]:
            del counters[deeper]
        if _child_value(levels[depth], "w:numFmt") == "bullet":
            return ""
        is_all_decimal = levels[depth].find(qn("w:isLgl")) is not None

        def spell(placeholder: re.Match[str]) -> str:
            shown = int(placeholder[1]) - 1
            level = levels.get(shown, levels[depth])
            style = "decimal" if is_all_decimal else _child_value(level, "w:numFmt")
            return _spell_number(counters.setdefault(shown, _start_of(level)), style)

        return re.sub(r"%(\d)", spell, _child_value(levels[depth], "w:lvlText")).strip()


def _child_value(element: Any, tag: str) -> str:
    child = element.find(qn(tag))
    return "" if child is None else str(child.get(qn("w:val"), ""))


def _start_of(level: Any) -> int:
    return int(_child_value(level, "w:start") or 0)


def _spell_number(number: int, style: str) -> str:
    spelt = str(number)
    if not 0 < number < _LARGEST_SPELT:
        return spelt
    if style.endswith("Letter"):
        spelt = chr(ord("a") + (number - 1) % 26) * ((number - 1) // 26 + 1)
    elif style.endswith("Roman"):
        spelt = ""
        for letters, value in _ROMAN.items():
            count, number = divmod(number, value)
            spelt += letters * count
    elif "Counting" in style:
        import cn2an

        spelt = cn2an.an2cn(number)
    elif style == "decimalZero":
        spelt = f"{number:02}"
    return spelt.upper() if style.startswith("upper") else spelt
