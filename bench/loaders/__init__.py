"""Batches of a user's own graph, for `bench.Loader` and `bench.pyg`."""
