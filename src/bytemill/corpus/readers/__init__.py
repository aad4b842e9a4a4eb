"""A reader for each row of `corpus.formats`."""
