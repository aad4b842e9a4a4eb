"""New folders of shards from old ones: mixing, and packing into rows."""
