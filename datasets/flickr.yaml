# Zeng et al. 2020.
name: flickr
description: Flickr images, as GraphSAINT ships them
format: graphsaint
metric: micro-f1
downloads:
  - file: adj_full.npz
    url: https://drive.usercontent.google.com/download?id=1crmsTbd1-2sEXsGwa2IKnIB7Zd3TmUsy&confirm=t
  - file: feats.npy
    url: https://drive.usercontent.google.com/download?id=1join-XdvX3anJU_MLVtick7MgeAQiWIZ&confirm=t
  - file: class_map.json
    url: https://drive.usercontent.google.com/download?id=1uxIkbtg5drHTsKt-PAsZZ4_yJmgFmle9&confirm=t
  - file: role.json
    url: https://drive.usercontent.google.com/download?id=1htXCtuktuCW8TR8KiKfrFDAxUgekQoV7&confirm=t
counts:
  nodes: 89250
  edges: 449878
  listed_edges: 899756
  features: 500
  classes: 7
  train: 44625
  valid: 22312
  test: 22313
recipes:
  node:
    source: published
    settings:
      # GraphSAINT's Flickr recipes, whose width all methods share. Its paper trains inductively,
      # and this card does not: protocol=inductive gives that.
      hidden: 256
      graphsaint-edge: {edges: 6000, coverage: 25, lr: 0.01}
      graphsaint-rw: &walks {roots: 6000, walk_length: 2, coverage: 25, lr: 0.01}
      graphsaint-rw-dgl: *walks
      # The defaults of GraphSAGE's authors.
      graphsage: &graphsage {fanouts: [25, 10], batch_size: 512, lr: 0.01}
      graphsage-dgl: *graphsage
      vr-gcn: {fanout: 1, batch_size: 1000, lr: 0.01}  # its authors' defaults and README
      # fastgcn, as-gcn, ladies, cluster-gcn and yoso keep the defaults that follow the graph. Their
      # authors give no recipe for this graph.
  link:
    settings:
      max_steps: 100  # an epoch over all edges would be hundreds of steps
