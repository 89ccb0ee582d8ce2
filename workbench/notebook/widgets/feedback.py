"""The right and wrong buttons under a cached answer."""

from IPython.display import display

from workbench.cache.cache import SemanticCache
from workbench.cache.result import Result
from workbench.notebook.widgets.base import Widget, source


class Feedback(Widget):
    _esm = source("parts.js", "feedback.js")
    _css = source("widget.css")

    def __init__(self, cache: SemanticCache, result: Result) -> None:
        self._cache, self._result = cache, result
        self._said: str | None = None
        super().__init__()

    def _ipython_display_(self) -> None:
        """Without a kernel there is nothing to show."""
        data, metadata = self._repr_mimebundle_()
        display({**data, "text/plain": ""}, metadata=metadata, raw=True)

    def _do_rate(self, right: bool) -> str:
        self._said = self._said or self._cache.feedback(self._result, right)  # a double click counts once
        return self._said
