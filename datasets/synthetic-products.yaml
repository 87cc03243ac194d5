name: synthetic-products
description: Synthetic, the size of ogbn-products
format: generated
synthetic: true
generator:
  nodes: 2449029
  edges: 61859140
  features: 100
  communities: 47
  train: 196615
  valid: 39323
  test: 2213091
recipes_of: ogbn-products
