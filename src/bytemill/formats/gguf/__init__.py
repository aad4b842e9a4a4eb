"""The tokenizer in a GGUF file's header, with the ids of llama.cpp f5e6915.

A load from compiled tables needs only `header`, so nothing is imported here.
"""
