"""Stand-ins for other libraries: change one import, or add one call, and keep the rest of the code."""
