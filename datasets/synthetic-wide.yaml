name: synthetic-wide
description: Synthetic, with 12 GB of features and few labels, for runs from disk
format: generated
synthetic: true
metric: accuracy
generator:
  nodes: 3000000
  edges: 24000000
  features: 1024
  communities: 40
  train: 100000
  valid: 5000
  test: 5000
