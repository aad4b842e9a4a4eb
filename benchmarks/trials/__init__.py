"""What runs in the timed processes. A peer's environment has no bytemill, so libraries are imported on use.

A trial is a function of a Clock, a library's name and the settings of its job. It yields a
Measurement for each row of its table.
"""
