"""From a card or a folder to memory-mapped arrays."""
