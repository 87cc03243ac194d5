# Hamilton et al. 2017. It has five times the edges of reddit-saint, so their scores differ.
name: reddit
description: Reddit as DGL ships it (114.6M stored edges; PyG's Reddit)
format: dgl-reddit
metric: micro-f1
downloads:
  - file: reddit.zip
    url: https://data.dgl.ai/dataset/reddit.zip
counts:
  nodes: 232965
  listed_edges: 114615892
  features: 602
  classes: 41
  train: 153431
  valid: 23831
  test: 55703
# The authors' Reddit recipes; none is published for this denser graph in particular.
recipes_of: reddit-saint
