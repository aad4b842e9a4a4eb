"""New folders of shards from old ones: mixing, and packing into rows.

Both plan with lists of documents, which lie on disk, and touch the tokens only to check and to copy them.

    list      each source's documents, once its files have passed their checksums     listing.py
    filter    by a condition, duplicates, and matches with benchmarks                 filters.py
    choose    which are for training, and which for validation                        splits.py
    shuffle   each source's, for as many epochs as are drawn                          order.py
    arrange   the sources in turn by their weights, or the documents into rows        stream.py, pools.py
    copy      their tokens to the shards                                              layout.py, rows.py

Each step is made of work units that do not depend on each other, nor on who runs them.
"""
