"""The base class of the widgets: messages from the browser, the status line, and a static view without a kernel."""

from importlib.resources import files
from itertools import count
from pathlib import Path
from typing import Any

import anywidget
import IPython.display
import traitlets

from workbench._core.progress import reporting
from workbench.errors import WorkbenchError
from workbench.notebook import display

_STATIC = Path(__file__).with_name("static")


def read_static(*names: str) -> str:
    """Return these files of the `static` folder, joined into one text.

    anywidget is given text, because it watches a path for changes and so keeps closed widgets alive.
    """
    return "\n".join((_STATIC / name).read_text(encoding="utf-8") for name in names)


class BaseWidget(anywidget.AnyWidget):  # type: ignore[misc]
    """A widget that handles messages from the browser.

    For the message `{"do": NAME, ...}`, the method `_do_NAME` runs with the other fields as its arguments. The text
    that it returns, or its error, is shown in the status line.

    Attributes:
        marker: The CSS class of the static view. The live widget hides elements of this class.
        status: The text and the kind ("busy", "done" or "error") of the status line.
    """

    marker = traitlets.Unicode().tag(sync=True)
    status = traitlets.Dict().tag(sync=True)

    def __init__(self) -> None:
        self._static_handles: list[Any] = []
        # Only a changed value is sent, so each status has a new number, in case its text is the same as before.
        self._status_numbers = count(1)
        super().__init__()
        self.marker = f"wb-static-{self.model_id}"
        self.on_msg(self._receive)

    def _static_view(self) -> display.Bundle:
        """Return what is shown when no kernel runs. It must have the CSS class `marker`."""
        raise NotImplementedError

    def _redraw_static_view(self) -> None:
        for handle in self._static_handles:
            display.show(self._static_view(), handle)

    def _ipython_display_(self) -> None:
        """Display the static view as a separate output, and then the live widget, which hides it."""
        self._static_handles.append(display.show(self._static_view()))
        self._display_live(fallback_text="Run this cell for the interactive view.")

    def _display_live(self, fallback_text: str) -> None:
        data, metadata = self._repr_mimebundle_()
        IPython.display.display({**data, "text/plain": fallback_text}, metadata=metadata, raw=True)

    def _set_status(self, text: str, kind: str = "done") -> None:
        self.status = {"text": text, "kind": kind, "serial": next(self._status_numbers)}

    def _receive(self, _widget: object, message: dict[str, Any], _buffers: object) -> None:
        action = message.pop("do")
        if action == "plotly":
            # A message is not saved with the notebook. As widget state, plotly would add megabytes for each widget.
            self.send({"is": "plotly"}, [files("plotly").joinpath("package_data/plotly.min.js").read_bytes()])
            return
        try:
            handler = getattr(self, f"_do_{action}")
            with reporting(lambda text: self._set_status(text, "busy")):
                self._set_status(handler(**message) or "")
        except WorkbenchError as error:
            self._set_status(str(error), "error")
        except BaseException as error:
            self._set_status(f"Stopped by {type(error).__name__}: {error}", "error")
            raise
