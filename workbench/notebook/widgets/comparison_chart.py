"""The chart of `%attention compare`."""

import traitlets

from workbench.attention.comparison import ExperimentResult
from workbench.charts.style import to_json_values
from workbench.notebook import display
from workbench.notebook.widgets.base import BaseWidget, read_static


class ComparisonChart(BaseWidget):
    """Shows an experiment's accuracy chart without saving plotly's megabytes of script into the notebook."""

    _esm = read_static("common.js", "comparison_chart.js")
    _css = read_static("widget.css")

    figure = traitlets.Dict().tag(sync=True)

    def __init__(self, comparison: ExperimentResult) -> None:
        super().__init__()
        self.figure = to_json_values(comparison.chart())

    def _static_view(self) -> display.Bundle:
        return display.rows([], ["The chart of this table appears when the cell is run."], self.marker)
