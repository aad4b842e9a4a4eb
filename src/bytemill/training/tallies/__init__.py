"""The tally: how often each piece of a text occurs, which is all that a trainer needs of the text."""
