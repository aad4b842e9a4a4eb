"""Shards as the rows and batches that a model takes."""
