"""Result files and their statistics. Nothing here imports torch."""
