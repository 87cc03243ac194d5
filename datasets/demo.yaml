name: demo
description: Small synthetic graph, built in
format: generated
synthetic: true
generator:
  nodes: 4000
  edges: 24000
  features: 64
  communities: 8
  train: 2400
  valid: 800
  test: 800
  signal: 1.3
  label_noise: 0.1
