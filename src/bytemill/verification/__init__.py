"""Holding a tokenizer to the library that defines its ids, on a user's own text."""
