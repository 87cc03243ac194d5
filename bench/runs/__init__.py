"""Planning runs, giving each a process, and storing what they return."""
