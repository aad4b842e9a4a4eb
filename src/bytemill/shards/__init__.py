"""From a corpus to training shards: the plan, the writers, the manifest and mixing."""
