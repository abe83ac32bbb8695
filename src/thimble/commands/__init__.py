"""The `thimble` command: argument parsing and output formatting."""
