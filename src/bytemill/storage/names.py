"""The names that bytemill gives to its own files."""

import re

MANIFEST = "manifest.json"
WORK = ".unfinished"  # holds JOB/UNIT/receipt
KEPT = "kept-tokenizer"  # the folder of the copy of the tokenizer
# In a job's work folder, an empty NAME.kept is the receipt for that file of the tokenizer.
KEPT_SUFFIX = ".kept"
JOB_KEY = re.compile("[0-9a-f]{32}")
SHARD_FILE = re.compile(r"(shard-\d+|train|validation|rows)-\d{5}\.[a-z.]+")
LOCK_PREFIX = ".bytemill-lock."
# The marks of the files in a folder, where they cannot carry their own.
MARKS = ".bytemill-outputs"
CHECKPOINT = "checkpoint.json"
CHECKPOINT_UNIT = re.compile(r"unit-\d+-\d{5,}\.arrow")
TALLY_KEY = b"bytemill.tally"  # in the metadata of a tally's schema


def storable(text: str) -> str:
    """Returns a text with its surrogates escaped. A file's name need not be UTF-8, but JSON must be."""
    return text.encode(errors="backslashreplace").decode()
