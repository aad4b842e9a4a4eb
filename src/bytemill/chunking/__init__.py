"""Cutting a corpus into chunks, and writing them as JSON Lines or Parquet."""
