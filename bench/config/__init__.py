"""Settings, and the order in which their sources override each other."""
