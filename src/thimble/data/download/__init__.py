"""Manifests of built-in data sets, and downloading their files."""
