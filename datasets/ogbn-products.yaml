# Hu et al. 2020 (Amazon's licence).
name: ogbn-products
description: OGB's Amazon co-purchase graph
format: ogb
metric: accuracy
downloads:
  - file: products.zip
    url: http://snap.stanford.edu/ogb/data/nodeproppred/products.zip
counts:
  nodes: 2449029
  listed_edges: 61859140
  features: 100
  classes: 47
  train: 196615
  valid: 39323
  test: 2213091
recipes:
  node:
    source: published
    settings:
      # The samplers and rates of OGB's examples, on the shared model; theirs is deeper and wider.
      # Their GraphSAINT has no normalisation and roots its walks at any node. Ours is the paper's:
      # it pre-samples, and walks from training nodes.
      cluster-gcn: &cluster {parts: 15000, parts_per_batch: 32, lr: 0.001}
      cluster-gcn-dgl: *cluster
      graphsaint-rw: &walks {roots: 20000, walk_length: 3, lr: 0.01}
      graphsaint-rw-dgl: *walks
      # The defaults of GraphSAGE's authors.
      graphsage: &graphsage {fanouts: [25, 10], batch_size: 512, lr: 0.01}
      graphsage-dgl: *graphsage
      vr-gcn: {fanout: 1, batch_size: 1000, lr: 0.01}  # its authors' defaults and README
      # fastgcn, as-gcn, ladies, graphsaint-edge and yoso keep the defaults that follow the graph.
      # The published layer budgets (64 to 1,000) would leave most rows of a batch empty here, and
      # the YOSO paper's M is below the default; `--preset paper` has the paper's.
  link:
    settings:
      max_steps: 100  # an epoch over all edges would be thousands of steps
