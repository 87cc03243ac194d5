name: synthetic-reddit-dense
description: Synthetic, the size of reddit (114.6M stored edges)
format: generated
synthetic: true
metric: micro-f1
generator:
  nodes: 232965
  edges: 57307946
  features: 602
  communities: 41
  train: 153431
  valid: 23831
  test: 55703
recipes_of: reddit-saint
