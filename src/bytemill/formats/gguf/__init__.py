"""The tokenizer in a GGUF file's header, with the ids of llama.cpp b9222.

A load from compiled tables needs only `header`, so nothing is imported here.
"""
