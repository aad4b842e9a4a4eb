"""Turning shards, and ids that are written as numbers, back into text."""
