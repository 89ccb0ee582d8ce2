"""The widget of `%attention map`: where a model looks, with and without a bias."""

from collections.abc import Callable, Sequence
from typing import Any

import traitlets

from workbench.attention.bias import Bias
from workbench.attention.maps import AttentionMap
from workbench.notebook import display
from workbench.notebook.widgets.attention_map_views import FrameBuilder, HeadSelection
from workbench.notebook.widgets.base import BaseWidget, read_static

_STATIC_FACTS = 5


class AttentionView(BaseWidget):
    """An interactive attention map. The user can pick a head, change the bias's strength, and turn heads off.

    Args:
        looked: The result of `AttentionLab.look`.
        on_change: Called with each new bias. Text that it returns is shown in the status line.

    Attributes:
        map: The attention map, for the current position of the controls.
    """

    _esm = read_static("common.js", "attention_pictures.js", "attention_map.js")
    _css = read_static("widget.css", "attention_map.css")

    scene = traitlets.Dict().tag(sync=True)
    frame = traitlets.Dict().tag(sync=True)

    def __init__(self, looked: AttentionMap, on_change: Callable[[Bias], str | None] = lambda _: None) -> None:
        self.map = looked
        self._builder = FrameBuilder(looked)
        self._on_change = on_change
        super().__init__()
        with self.hold_sync():
            self.scene = self._builder.scene()
            self.frame = self._builder.frame(self._builder.best_head())

    @property
    def bias(self) -> Bias:
        """The bias for the current position of the controls."""
        return self.map.bias

    def _static_view(self) -> display.Bundle:
        layer = self.frame["layer"]
        head = self.frame["head"]
        lines = []
        for name, run in (("Without the bias", self.map.before), ("With the bias", self.map.after)):
            probability = f"“{self.map.answer}” has probability {run.probability:.1%}"
            lines.append((name, f"answers “{run.greedy_answer}”", probability))
        before = self.map.hop_attention(layer, head, after=False)
        after = self.map.hop_attention(layer, head, after=True)
        for triple in sorted(after, key=lambda triple: -after[triple])[:_STATIC_FACTS]:
            lines.append((f"{before[triple]:.0%} → {after[triple]:.0%}", " · ".join(triple), ""))
        caption = f"{self.map.prompt.example.question} Attention on each fact in layer {layer}, head {head}."
        return display.rows(lines, [caption], self.marker)

    def _do_show(
        self, selection: dict[str, Any], strength: float | None = None, toggled: Sequence[list[int]] = ()
    ) -> str | None:
        """Show a head, after changing the strength and turning the `toggled` heads on or off."""
        if strength is None and not toggled:
            self.frame = self._builder.frame(HeadSelection(**selection))
            return None
        if strength is None:
            strength = self.bias.settings.strength
        head_settings = self._settings_after_toggling(toggled) if toggled else {}
        self.map.change(strength=strength, **head_settings)
        self._builder.refresh()
        note = self._on_change(self.bias)
        self.frame = self._builder.frame(HeadSelection(**selection))
        self._redraw_static_view()
        return note

    def _settings_after_toggling(self, toggled: Sequence[list[int]]) -> dict[str, Any]:
        """Return settings that list the heads that are on, or those that are off, whichever are fewer."""
        layers, heads = self.map.runner.shape
        gains = self.bias.changed(strength=1).gains(layers, heads)
        heads_on = {(layer, head) for layer, head in gains.nonzero().tolist()}
        for layer, head in toggled:
            heads_on ^= {(layer, head)}
        all_heads = {(layer, head) for layer in range(layers) for head in range(heads)}
        heads_off = all_heads - heads_on
        if 0 < len(heads_on) < len(heads_off):
            return {"layers": None, "heads": sorted(heads_on), "off": []}
        return {"layers": None, "heads": None, "off": sorted(heads_off)}

    def __repr__(self) -> str:
        return f"<AttentionView of {self.map!r}>"
