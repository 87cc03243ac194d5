# Hamilton et al. 2017. It has five times the edges of reddit-saint, so their scores differ.
name: reddit
description: Reddit as DGL ships it (114.6M stored edges; PyG's Reddit)
format: dgl-reddit
metric: micro-f1
downloads:
  - file: reddit.zip
    url: https://data.dgl.ai/dataset/reddit.zip
    # Several projects pin this, at 1,397,962,821 bytes. DGL publishes none.
    reported_sha256: 9a16353c28f8ddd07148fc5ac9b57b818d7911ea0fbe9052d66d49fc32b372bf
counts:
  nodes: 232965
  listed_edges: 114615892
  features: 602
  classes: 41
  train: 153431
  valid: 23831
  test: 55703
# The authors' Reddit recipes; none is published for this denser graph in particular. Their
# papers train inductively, and this card does not: protocol=inductive gives theirs.
recipes_of: reddit-saint
