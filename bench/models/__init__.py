"""The models, their layers, and exact evaluation."""
