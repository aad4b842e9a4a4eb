"""The files of tokenizers and transformers: tokenizer.json, vocab.txt, merges.txt, and their settings."""
