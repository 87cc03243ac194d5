"""For the author of a method: a file to start from, the contract, and DGL's samplers."""
