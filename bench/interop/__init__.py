"""DGL's samplers as methods."""
