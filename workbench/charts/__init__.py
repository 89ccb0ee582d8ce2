"""Builds plotly figures from plain numbers."""
