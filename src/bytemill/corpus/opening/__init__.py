"""From a file to its bytes: without compression, in UTF-8, a window at a time."""
