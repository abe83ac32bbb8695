"""Heuristics that infer a source's layout: labels, splits, groups and column roles."""
