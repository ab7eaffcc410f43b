"""One module for each group of rows in docs/performance.md."""
