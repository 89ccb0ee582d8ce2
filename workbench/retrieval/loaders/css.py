"""The part of CSS that decides whether a visitor can read an element's text.

Rules are parsed by tinycss2 and matched by the HTML parser. They are evaluated for a desktop screen.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import tinycss2
from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError
from tinycss2.color4 import parse_color

# Given the address of a style sheet, its text, or None if it cannot be read.
SheetReader = Callable[[str], str | None]
Properties = dict[str, str]

_SCREEN_WIDTH = 1280
_OFF_SCREEN = -999
_MAX_NESTING = 8
# Each rule is matched against each element. A page that needs more steps than this is not evaluated.
_MAX_MATCHING_STEPS = 30_000_000
_ALIASES = {"text-decoration-line": "text-decoration", "background-color": "background", "overflow-y": "overflow"}
_OFFSETS = ("left", "top", "right", "margin-left", "margin-top", "text-indent")
_SIZES = ("height", "max-height", "width", "max-width")
_PROPERTIES = {
    *("display", "visibility", "content-visibility", "opacity", "font-size", "font", "text-decoration", "color"),
    *("background", "background-image", "overflow", "clip", "clip-path", "transform", "vertical-align"),
    "animation",
    "content",
    *_OFFSETS,
    *_SIZES,
}
# Widely used frameworks define these classes. They count when the page's own sheets do not define them.
_FRAMEWORK_CLASSES = {
    **dict.fromkeys(
        ["hidden", "hide", "d-none", "is-hidden", "invisible", "sr-only", "visually-hidden", "screen-reader-text"],
        ("display", "none"),
    ),
    **dict.fromkeys(
        ["line-through", "text-decoration-line-through", "strike", "strikethrough", "struck"],
        ("text-decoration", "line-through"),
    ),
}
_SHOWN_ON_WIDE_SCREENS = re.compile(r"(?:d-)?(?:sm|md|lg|xl)[:-](?:block|inline|flex|grid|table)")
_LENGTH = re.compile(r"(-?\d*\.?\d+)(px|pt|r?em|%|vw|vh|)(?=[\s/]|$)")
_PIXELS_PER_UNIT = {"em": 16, "rem": 16, "vw": 12.8, "vh": 8}
_WIDTH_QUERY = re.compile(r"\(\s*(?:(min|max)-width\s*:|width\s*([<>])=?)\s*([\d.]+[a-z]*)\s*\)")
_COLLAPSED = re.compile(r"rect\((?:[01](?:px)?[ ,]*){4}\)|inset\((?:50|100)%\)|scale[xy]?\(0(?:, ?0)?\)|circle\(0\w*\)")
_PSEUDO_ELEMENT = re.compile(r"::?(before|after)$", re.IGNORECASE)
# Other generated text, such as an arrow or an icon, is decoration.
_MEANINGFUL = re.compile(r"[^\W_]|[$€£¥￥%]")
_UNRESOLVED = "its text may be hidden by a style that could not be evaluated"


class Appearance(NamedTuple):
    """What an element inherits from its ancestors. Colours are in the form that `_colour` gives."""

    invisible: bool = False
    tiny: bool = False
    struck: bool = False
    colour: Any = "black"
    background: Any = "white"
    uncertain: str | None = None

    @property
    def is_readable(self) -> bool:
        """Whether text in the element is shown and is not struck out."""
        return not (self.invisible or self.tiny or self.struck or self.colour == "transparent")

    @property
    def doubt(self) -> str | None:
        """Why a visitor may not see the text, or None."""
        if self.colour is not None and self.colour == self.background:
            return "its text has the colour of its background"
        return self.uncertain


class _Declaration(NamedTuple):
    name: str
    value: str
    important: bool


class _Rule(NamedTuple):
    selector: str
    specificity: tuple[int, int, int]
    required: frozenset[str]  # the classes and ids, as ".name" and "#name", without which it cannot match
    declarations: list[_Declaration]


class PageStyles:
    """The declared style of each element of a page, after the cascade."""

    def __init__(self, tree: LexborHTMLParser, read_sheet: SheetReader) -> None:
        self._read_sheet = read_sheet
        self._seen_sheets: set[str] = set()
        self._matched: dict[int, list[_Declaration]] = {}
        self.uncertain: str | None = None
        rules = [rule for sheet in self._sheets(tree) for rule in self._with_imports(*sheet)]
        self._defined = {name for rule in rules for name in rule.required}
        if rules:
            self._match(tree, rules)

    def of(self, node: LexborNode, attributes: dict[str, str | None]) -> Properties:
        """Return the element's own properties. Those of `::before` and `::after` have names like "after:content"."""
        declarations = self._matched.get(node.mem_id, [])
        if not (attributes or declarations):
            return {}
        properties: Properties = {}
        classes = (attributes.get("class") or "").split()
        if not any(_SHOWN_ON_WIDE_SCREENS.match(name) for name in classes):
            undefined = (name for name in classes if f".{name.lower()}" not in self._defined)
            properties.update(_FRAMEWORK_CLASSES[name] for name in undefined if name in _FRAMEWORK_CLASSES)
        for attribute, name in (("color", "color"), ("bgcolor", "background"), ("background", "background-image")):
            if value := attributes.get(attribute):
                properties[name] = value.lower()
        declarations = declarations + _inline_declarations(attributes.get("style") or "")
        for declaration in sorted(declarations, key=lambda declaration: declaration.important):
            properties[declaration.name] = declaration.value
        return properties

    def _sheets(self, tree: LexborHTMLParser) -> Iterator[tuple[str, str]]:
        """Yield the text and the address of each sheet that applies, in order."""
        for node in tree.css("style, link[rel~=stylesheet i]:not([rel~=alternate i], [disabled])"):
            is_for_no_script = node.parent is not None and node.parent.tag == "noscript"
            if is_for_no_script or not _applies_on_screen(node.attributes.get("media") or ""):
                continue
            address = node.attributes.get("href") or ""
            yield (node.text(), "") if node.tag == "style" else (self._read(address), address)

    def _read(self, address: str) -> str:
        if address in self._seen_sheets:
            return ""
        self._seen_sheets.add(address)
        return self._read_sheet(address) or ""

    def _with_imports(self, text: str, address: str, depth: int = 0) -> Iterator[_Rule]:
        imports, rules = _parse_sheet(text)
        for imported in imports if depth < _MAX_NESTING else ():
            beside = imported if ":" in imported else address[: address.rfind("/") + 1] + imported
            yield from self._with_imports(self._read(beside), beside, depth + 1)
        yield from rules

    def _match(self, tree: LexborHTMLParser, rules: list[_Rule]) -> None:
        elements = tree.css("*")
        present: set[str] = set()
        for element in elements:
            attributes = element.attributes
            present.update(f".{name}" for name in (attributes.get("class") or "").lower().split())
            present.add(f"#{attributes.get('id') or ''}".lower())
        # Of rules that are repeated, only the last one matters.
        distinct = {(rule.selector, *rule.declarations): rule for rule in reversed(rules)}
        possible = [rule for rule in reversed(distinct.values()) if rule.required <= present]
        if len(possible) * len(elements) > _MAX_MATCHING_STEPS:
            self.uncertain = _UNRESOLVED
            return
        for rule in sorted(possible, key=lambda rule: rule.specificity):
            selector = rule.selector
            declarations = rule.declarations
            if pseudo := _PSEUDO_ELEMENT.search(selector):
                selector = selector[: pseudo.start()]
                declarations = [one._replace(name=f"{pseudo[1].lower()}:{one.name}") for one in declarations]
            try:
                matches = tree.css(selector)
            except SelectolaxError:  # Another pseudo-element or a state such as :target selects no text of the page.
                continue
            for element in matches:
                self._matched.setdefault(element.mem_id, []).extend(declarations)


def is_removed(properties: Properties) -> bool:
    """Return whether nothing inside an element is shown, although the element may keep its place."""
    if not properties:
        return False
    sizes = (_pixels(properties.get(name, "")) for name in _SIZES)
    offsets = (_pixels(properties.get(name, "")) for name in _OFFSETS)
    # Text that fades in starts with no opacity.
    opacity = _pixels(properties.get("opacity", "")) if properties.get("animation", "none") == "none" else None
    return (
        properties.get("content-visibility") == "hidden"
        or (opacity is not None and opacity < 0.05)
        or (properties.get("overflow") in ("hidden", "clip") and any(size is not None and size <= 1 for size in sizes))
        or any(offset is not None and offset <= _OFF_SCREEN for offset in offsets)
        or any(_COLLAPSED.search(properties.get(name, "")) for name in ("clip", "clip-path", "transform"))
    )


def generated_text(properties: Properties, side: str, attributes: dict[str, str | None]) -> tuple[str, Properties]:
    """Return the text that a style shows "before" or "after" an element's content, and the style of that text."""
    if f"{side}:content" not in properties:
        return "", {}
    own = {name.partition(":")[2]: value for name, value in properties.items() if name.startswith(f"{side}:")}
    text = ""
    for token in tinycss2.parse_component_value_list(own["content"]):
        if token == "/":  # What follows is for screen readers.
            break
        if token.type == "string":
            text += token.value
        elif token.type == "function" and token.lower_name == "attr":
            text += attributes.get(tinycss2.serialize(token.arguments).strip()) or ""
    is_shown = own.get("display") != "none" and not is_removed(own)
    return (text, own) if is_shown and _MEANINGFUL.search(text) else ("", {})


def is_raised(properties: Properties) -> bool:
    """Return whether an inline element is set above the line, as a footnote mark is."""
    is_small = "font-size" in properties
    alignment = properties.get("vertical-align")
    is_shifted = alignment in ("top", "text-top") or properties.get("top", "").startswith("-")
    return alignment == "super" or (is_small and is_shifted)


def inherit(parent: Appearance, properties: Properties) -> Appearance:
    """Return the appearance of an element, given its parent's and its own properties."""
    if not properties:
        return parent
    changes: dict[str, Any] = {}
    if properties.get("visibility") in ("hidden", "collapse", "visible"):
        changes["invisible"] = properties["visibility"] != "visible"
    if "line-through" in properties.get("text-decoration", ""):
        changes["struck"] = True
    if size := properties.get("font-size") or properties.get("font"):
        pixels = _pixels(size)
        is_relative = size.endswith(("%", "em", "inherit")) and not size.endswith("rem")
        changes["tiny"] = (pixels is not None and pixels < 2) or (parent.tiny and is_relative)
    if properties.get("color", "inherit") != "inherit":
        changes["colour"] = _colour(properties["color"])
    if properties.get("background", "none") != "none" and _colour(properties["background"]) != "transparent":
        changes["background"] = _colour(properties["background"])
    if properties.get("background-image", "none") != "none":
        changes["background"] = None
    if any("var(" in properties.get(name, "") for name in ("display", "visibility")):
        changes["uncertain"] = _UNRESOLVED
    return parent._replace(**changes)


@lru_cache(maxsize=1024)
def _colour(value: str) -> Any:
    """Return "white", "black", "transparent", the coordinates of another colour, or None if it is unknown."""
    colour = parse_color(value)
    if colour is None or isinstance(colour, str):
        return None
    if colour.alpha < 0.05:
        return "transparent"
    if colour.space not in ("srgb", "hsl", "hwb"):
        return None
    coordinates = tuple(round(part or 0, 1) for part in colour.to("srgb").coordinates)
    names: dict[tuple[float, ...], str] = {(1, 1, 1): "white", (0, 0, 0): "black"}
    return names.get(coordinates, coordinates)


def _pixels(value: str) -> float | None:
    length = _LENGTH.match(value)
    return float(length[1]) * _PIXELS_PER_UNIT.get(length[2], 1) if length else None


def _applies_on_screen(queries: str) -> bool:
    return any(_query_holds(query.strip()) for query in queries.lower().split(","))


def _query_holds(query: str) -> bool:
    if query.startswith("not "):
        return not _query_holds(query.removeprefix("not ").replace("not ", ""))
    for bound, sign, length in _WIDTH_QUERY.findall(query):
        is_minimum = bound == "min" or sign == ">"
        if is_minimum != ((_pixels(length) or 0) <= _SCREEN_WIDTH):
            return False
    return set(_WIDTH_QUERY.sub("", query).split()) <= {"only", "screen", "all", "and"}


@lru_cache(maxsize=1024)
def _inline_declarations(style: str) -> list[_Declaration]:
    return _declarations(tinycss2.parse_blocks_contents(style))


def _declarations(nodes: Iterable[Any]) -> list[_Declaration]:
    found = []
    for node in nodes:
        if node.type == "declaration" and (name := _ALIASES.get(node.lower_name, node.lower_name)) in _PROPERTIES:
            value = tinycss2.serialize(token for token in node.value if token.type != "comment")
            found.append(_Declaration(name, (value if name == "content" else value.lower()).strip(), node.important))
    return found


@lru_cache(maxsize=16)  # The pages of one site share their sheets.
def _parse_sheet(text: str) -> tuple[list[str], list[_Rule]]:
    """Return the addresses that a sheet imports, and its rules."""
    nodes = tinycss2.parse_stylesheet(text, skip_comments=True, skip_whitespace=True)
    imports = []
    for node in nodes:
        if node.type == "at-rule" and node.lower_at_keyword == "import":
            address, _, media = tinycss2.serialize(node.prelude).strip().partition(" ")
            if _applies_on_screen(media):
                imports.append(address.removeprefix("url(").strip("\"')"))
    return imports, list(_rules(nodes, "", 0))


def _rules(nodes: Iterable[Any], parent: str, depth: int) -> Iterator[_Rule]:
    for node in nodes if depth < _MAX_NESTING else ():
        if node.type not in ("qualified-rule", "at-rule") or node.content is None:
            continue
        prelude = tinycss2.serialize(node.prelude).strip()
        if node.type == "qualified-rule":
            selectors = [_nested(tinycss2.serialize(tokens).strip(), parent) for tokens in _split(node.prelude)]
        elif node.lower_at_keyword in ("supports", "layer") or (
            node.lower_at_keyword == "media" and _applies_on_screen(prelude)
        ):
            selectors = [parent] if parent else []
        else:
            continue
        contents = tinycss2.parse_blocks_contents(node.content, skip_comments=True, skip_whitespace=True)
        if declarations := _declarations(contents):
            for selector in selectors:
                tokens = tinycss2.parse_component_value_list(selector, skip_comments=True)
                yield _Rule(selector, _specificity(tokens), _required_names(tokens), declarations)
        yield from _rules(contents, f":is({', '.join(selectors)})"[:2000] if selectors else "", depth + 1)


def _nested(selector: str, parent: str) -> str:
    if not parent:
        return selector
    return selector.replace("&", parent) if "&" in selector else f"{parent} {selector}"


def _split(tokens: list[Any]) -> list[list[Any]]:
    selectors: list[list[Any]] = [[]]
    for token in tokens:
        if token == ",":
            selectors.append([])
        else:
            selectors[-1].append(token)
    return selectors


def _required_names(tokens: list[Any]) -> frozenset[str]:
    names = set()
    for before, token in zip([None, *tokens], tokens, strict=False):
        if token.type == "hash":
            names.add(f"#{token.value.lower()}")
        elif token.type == "ident" and before == ".":
            names.add(f".{token.lower_value}")
    return frozenset(names)


def _specificity(tokens: list[Any]) -> tuple[int, int, int]:
    counts = [0, 0, 0]
    for before, token in zip([None, *tokens], tokens, strict=False):
        if token.type == "hash":
            counts[0] += 1
        elif token.type == "function" and token.lower_name in ("is", "not", "has"):
            highest = max(map(_specificity, _split(token.arguments)))
            counts = [count + more for count, more in zip(counts, highest, strict=True)]
        elif token.type == "[] block" or (token.type == "function" and token.lower_name != "where"):
            counts[1] += 1
        elif token.type == "ident":
            counts[1 if before in (".", ":") else 2] += 1
    return counts[0], counts[1], counts[2]
