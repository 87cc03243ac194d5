# What plain `make bench` runs: a fifth of synthetic-dense, where samplers differ within a second.
name: first-look
description: Small synthetic graph, with labels that need many neighbours
format: generated
synthetic: true
generator:
  nodes: 20000
  edges: 770000
  features: 32
  communities: 16
  train: 12000
  valid: 4000
  test: 4000
  in_circle: 0.1
  in_community: 0.2
  in_district: 0.45
  signal: 1.2
