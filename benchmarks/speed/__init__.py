"""Our samplers beside their peers, with equal threads and equal work: `make speed`."""
