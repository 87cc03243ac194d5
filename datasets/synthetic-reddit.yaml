name: synthetic-reddit
description: Synthetic, the size of reddit-saint (23.2M stored edges)
format: generated
synthetic: true
metric: micro-f1
generator:
  nodes: 232965
  edges: 11606919
  features: 602
  communities: 41
  train: 153932
  valid: 23699
  test: 55334
recipes_of: reddit-saint
