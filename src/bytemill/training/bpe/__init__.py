"""The trainer of BPE: from a tally to merges, and from those to a tokenizer."""
