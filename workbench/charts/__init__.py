"""Plain numbers in, plotly figures out."""
