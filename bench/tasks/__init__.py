"""Node classification and link prediction, each written once for all methods."""
