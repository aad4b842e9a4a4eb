"""Chats to ids and loss masks.

sandbox.py     runs a template, and notes which message it is at as it writes
turns.py       finds what the assistant says in that text
spelled.py     finds the special tokens that the messages, and not the template, have spelled
rendering.py   those three together: chats to text and spans, in Python alone
encoding.py    text and spans to ids and masks, many chats in one call of the engine
"""
