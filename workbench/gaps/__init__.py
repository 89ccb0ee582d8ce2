"""Probes of where a model fails, golden sets, and their report."""
