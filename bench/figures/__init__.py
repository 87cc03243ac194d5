"""Figures and tables, drawn from CSVs alone. Nothing here imports torch."""
