"""DGL's samplers as methods, and our batches in DGL's and PyG's forms."""
