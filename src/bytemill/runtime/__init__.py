"""The kernels with their tables: encoding, decoding, and what holds their results."""
