"""From a sampler to a model: sample, fetch, copy."""
