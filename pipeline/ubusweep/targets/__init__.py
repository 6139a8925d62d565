"""Target distributions, one family a file."""
