"""One module for each group of rows in bench/README.md."""
