"""Tuning settings on labelled questions, and the tools that work on a log: replay, patterns, pollution and warming."""
