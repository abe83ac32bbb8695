"""Metrics, their confidence intervals, and significance tests between runs."""
