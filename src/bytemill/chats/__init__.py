"""Records of chats to ids and loss masks, with nothing that a record says lost on the way.

records.py     finds the chat in a record of any usual shape; arrow_rows.py makes records of a table's rows
messages.py    reads messages, calls and tools of any usual shape as one kind
fitting.py     puts those into the shape that one template expects
sandbox.py     runs the template, and notes which message it is at as it writes
turns.py       finds what the assistant says in that text
parts.py       looks for every part of the record in that text; losses.py names what is not there
layouts.py     does the work of those two in one comparison, for most chats
spelled.py     finds the special tokens that the messages, and not the template, have spelled
dialogue.py    all those together, for one template and one example
rendering.py   chats to text and spans; batches.py does it in another process
encoding.py    text and spans to ids and masks, many chats in one call of an engine that it is given
"""
