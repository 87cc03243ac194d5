"""The one timer and the training loop."""
