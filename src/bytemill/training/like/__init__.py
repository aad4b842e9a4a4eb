"""A new vocabulary for a given pipeline: that of a tokenizer, or the usual one for a kind of model."""
