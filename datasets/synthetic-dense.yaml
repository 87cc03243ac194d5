# A node's own features say little of its class, and most of its neighbours are of other classes, so
# it takes many of them to tell. The graph's clusters are districts, which hold every class.
name: synthetic-dense
description: Synthetic, mean degree 77, with labels that need many neighbours
format: generated
synthetic: true
generator:
  nodes: 100000
  edges: 3850000
  features: 32
  communities: 16
  train: 60000
  valid: 20000
  test: 20000
  in_circle: 0.1
  in_community: 0.2
  in_district: 0.45
  signal: 1.2
