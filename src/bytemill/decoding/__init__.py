"""Ids back to text, exactly as the reference library decodes them."""

from bytemill.decoding.decoder import Decoder
from bytemill.decoding.ids import Ids
from bytemill.decoding.steps import check
from bytemill.decoding.stream import StreamDecoder

__all__ = ["Decoder", "Ids", "StreamDecoder", "check"]
