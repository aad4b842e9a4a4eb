"""Files on a disk or at a URL: finding, reading and writing them, and which of them bytemill wrote."""
