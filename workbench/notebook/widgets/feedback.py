"""The Right and Wrong buttons under a cached answer."""

from workbench.cache.cache import SemanticCache
from workbench.cache.result import Result
from workbench.notebook.widgets.base import BaseWidget, read_static


class FeedbackButtons(BaseWidget):
    """Passes the user's rating of one result to the cache. Only the first rating counts."""

    _esm = read_static("common.js", "feedback.js")
    _css = read_static("widget.css")

    def __init__(self, cache: SemanticCache, result: Result) -> None:
        self._cache = cache
        self._result = result
        self._confirmation: str | None = None
        super().__init__()

    def _ipython_display_(self) -> None:
        """Display only the live widget, because the buttons are of no use without a kernel."""
        self._display_live(fallback_text="")

    def _do_rate(self, right: bool) -> str:
        if not self._confirmation:
            self._confirmation = self._cache.feedback(self._result, right)
        return self._confirmation
