"""One module for each `hinrec` command."""
