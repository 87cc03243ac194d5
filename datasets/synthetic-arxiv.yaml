name: synthetic-arxiv
description: Synthetic, the size of ogbn-arxiv
format: generated
synthetic: true
generator:
  nodes: 169343
  edges: 1157799
  features: 128
  communities: 40
  train: 90941
  valid: 29799
  test: 48603
recipes_of: ogbn-arxiv
