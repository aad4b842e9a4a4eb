"""The .model files of SentencePiece."""
