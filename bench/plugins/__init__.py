"""Finding methods and models, built-in or not, and checking what they declare."""
