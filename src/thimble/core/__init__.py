"""Shared utilities: config parsing, paths, file I/O, caching, progress bars and limits."""
