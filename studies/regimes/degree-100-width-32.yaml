name: degree-100-width-32
description: Synthetic, mean degree 100 and 32 features; see ../regimes.yaml
format: generated
synthetic: true
generator:
  {nodes: 50000, edges: 2500000, features: 32, communities: 16, train: 30000, valid: 10000, test: 10000,
   in_circle: 0.1, in_community: 0.15, in_district: 0.45, signal: 1.2}
target: 0.757
