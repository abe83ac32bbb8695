"""Readers for image directories, pixel tables and array files."""
