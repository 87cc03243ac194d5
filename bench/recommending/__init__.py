"""Racing the methods within a number of seconds, and saying which to use."""
