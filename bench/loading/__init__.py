"""From a sampler to a model: sample, finish, load."""
