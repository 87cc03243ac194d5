"""The device, the shared model, the one timer and the training loop."""
