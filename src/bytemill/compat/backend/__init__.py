"""Answering the calls of a `tokenizers.Tokenizer` with bytemill.

transformers calls that object its *backend*, and so does this package. The *original* is the code of
tokenizers itself, which still answers whatever bytemill does not.

    methods       replaces the backend's methods, and chooses between bytemill and the original
    tracker       notices that the backend has changed, with the help of `changes`
    snapshot      a bytemill tokenizer that equals the backend at one moment
    batch         one call's ids, laid out by `templates` and `truncation`
    columns       each of its fields for all rows at once, as lists or as an array
    alignment     its offsets and word ids
    original      the same call, put to the original for what bytemill does not know
    encoding      one row of it, in place of a `tokenizers.Encoding`
    streams       in place of `DecodeStream`
    whole_batches spares transformers its loop over the rows of a batch
"""
