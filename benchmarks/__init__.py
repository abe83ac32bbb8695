"""The benchmarks of `make bench`. docs/results.md has the method and the current results."""
