"""Choosing each method's settings on validation scores, with the same budget for all."""
