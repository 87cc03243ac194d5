"""The arrays that every layer shares: `Graph`, `Block` and `Batch`."""
