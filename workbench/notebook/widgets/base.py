"""What all widgets share: messages from the page, a status line, plotly, and a static view for when no kernel runs."""

from importlib.resources import files
from itertools import count
from pathlib import Path
from typing import Any

import anywidget
import traitlets
from IPython.display import display

from workbench._core.progress import reporting
from workbench.errors import WorkbenchError
from workbench.notebook import display as displays

_STATIC = Path(__file__).with_name("static")


def source(*names: str) -> str:
    # As text: given a path, anywidget watches the file and keeps closed widgets alive.
    return "\n".join((_STATIC / name).read_text(encoding="utf-8") for name in names)


class Widget(anywidget.AnyWidget):  # type: ignore[misc]
    """The page sends {"do": NAME, ...}, and the method `_do_NAME` runs. What it returns is shown as the status."""

    marker = traitlets.Unicode().tag(sync=True)
    status = traitlets.Dict().tag(sync=True)

    def __init__(self) -> None:
        self._handles: list[Any] = []
        self._serials = count(1)  # the same words twice still have to reach the page
        super().__init__()
        self.marker = f"wb-static-{self.model_id}"
        self.on_msg(self._receive)

    def _static(self) -> displays.Bundle:
        """It has to carry the class `marker`."""
        raise NotImplementedError

    def _redraw_static(self) -> None:
        for handle in self._handles:
            displays.show(self._static(), handle)

    def _ipython_display_(self) -> None:
        """The static view is an output of its own, which the live widget hides: without a kernel it is what remains."""
        self._handles.append(displays.show(self._static()))
        data, metadata = self._repr_mimebundle_()
        display({**data, "text/plain": "Run this cell for the interactive view."}, metadata=metadata, raw=True)

    def say(self, text: str, kind: str = "done") -> None:
        self.status = {"text": text, "kind": kind, "serial": next(self._serials)}

    def _receive(self, _widget: object, message: dict[str, Any], _buffers: object) -> None:
        action = message.pop("do")
        if action == "plotly":
            # Sent as a message, which no notebook saves. As widget state it would add megabytes for each widget.
            self.send({"is": "plotly"}, [files("plotly").joinpath("package_data/plotly.min.js").read_bytes()])
            return
        try:
            with reporting(lambda line: self.say(line, "busy")):
                self.say(getattr(self, f"_do_{action}")(**message) or "")
        except WorkbenchError as error:
            self.say(str(error), "error")
        except BaseException as error:
            self.say(f"Stopped by {type(error).__name__}: {error}", "error")
            raise
