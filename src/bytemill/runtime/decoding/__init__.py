"""Ids back to text, exactly as the reference library decodes them."""

from bytemill.runtime.decoding.decoder import Decoder
from bytemill.runtime.decoding.ids import Ids
from bytemill.runtime.decoding.stream import StreamDecoder

__all__ = ["Decoder", "Ids", "StreamDecoder"]
