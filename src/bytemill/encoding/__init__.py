"""A corpus, or chats, to a folder of shards."""
