"""The attention lab's widgets: the kernel's side."""

from collections.abc import Callable
from typing import Any

import traitlets

from workbench.attention.bias import Bias
from workbench.attention.comparison import ExperimentResult
from workbench.attention.maps import AttentionMap
from workbench.charts.style import plain
from workbench.notebook import display
from workbench.notebook.widgets.attention_map_views import Choice, Frames
from workbench.notebook.widgets.base import Widget, source


class AttentionView(Widget):
    """The widget of `lab.look(...)`. `bias` is the bias as the controls stand; `on_change` is told of each new one.

    Text that `on_change` returns is shown in the status line.
    """

    _esm = source("parts.js", "attention_parts.js", "attention.js")
    _css = source("widget.css", "attention.css")

    scene = traitlets.Dict().tag(sync=True)
    frame = traitlets.Dict().tag(sync=True)

    def __init__(self, looked: AttentionMap, on_change: Callable[[Bias], str | None] = lambda _: None) -> None:
        self.map, self._frames, self._on_change = looked, Frames(looked), on_change
        super().__init__()
        with self.hold_sync():
            self.scene, self.frame = self._frames.scene(), self._frames.frame(self._frames.best_head())

    @property
    def bias(self) -> Bias:
        return self.map.bias

    def _static(self) -> display.Bundle:
        looked, (layer, head) = self.map, (self.frame["layer"], self.frame["head"])
        passes = (("Before", looked.before), ("After", looked.after))
        lines = [
            (name, f"answers “{one.greedy_answer}”", f"“{looked.answer}” has probability {one.probability:.1%}")
            for name, one in passes
        ]
        before, after = (looked.hop_attention(layer, head, after=side) for side in (False, True))
        most = sorted(after, key=lambda triple: -after[triple])[:5]
        lines += [(f"{before[one]:.0%} → {after[one]:.0%}", " · ".join(one), "") for one in most]
        return display.rows(
            lines,
            [f"{looked.prompt.example.question} Attention on each fact in layer {layer}, head {head}."],
            self.marker,
        )

    def _do_show(self, choice: dict[str, Any], strength: float | None = None, toggled: Any = ()) -> str | None:
        note = None
        if strength is not None or toggled:
            settings, shape = self.bias.settings, self.map.runner.shape
            on = {tuple(pair) for pair in self.bias.changed(strength=1).gains(*shape).nonzero().tolist()}
            for pair in toggled:
                on ^= {tuple(pair)}
            off = [(layer, head) for layer in range(shape[0]) for head in range(shape[1]) if (layer, head) not in on]
            few = {"heads": sorted(on), "off": []} if 0 < len(on) < len(off) else {"heads": None, "off": off}
            heads = {"layers": None, **few} if toggled else {}
            self.map.change(strength=settings.strength if strength is None else strength, **heads)
            self._frames.refresh()
            note = self._on_change(self.bias)
        self.frame = self._frames.frame(Choice(**choice))
        if strength is not None or toggled:
            self._redraw_static()
        return note

    def __repr__(self) -> str:
        return f"<AttentionView of {self.map!r}>"


class Figure(Widget):
    """A plotly figure that does not put plotly's megabytes into the notebook."""

    _esm = source("parts.js", "figure.js")
    _css = source("widget.css")

    figure = traitlets.Dict().tag(sync=True)

    def __init__(self, comparison: ExperimentResult) -> None:
        super().__init__()
        self.figure = plain(comparison.chart())

    def _static(self) -> display.Bundle:
        return display.rows([], ["The chart of this table appears when the cell is run."], self.marker)
