# McAuley et al. 2015; Shchur et al. 2018. It has no official split: this one is a seeded 60/20/20.
name: amazon-computers
description: Amazon co-purchases
format: [tables, packed-npz]  # a copy as plain tables, or the authors' file
metric: accuracy
downloads:
  - file: amazon_electronics_computers.npz
    url: https://github.com/shchur/gnn-benchmark/raw/master/data/npz/amazon_electronics_computers.npz
counts:
  nodes: 13752
  edges: 245861
  features: 767
  classes: 10
  train: 8251
  valid: 2750
  test: 2751
fingerprint: bfa8ec5beb56149a
recipes:
  node:
    source: tuned  # `yoso-bench tune --trials 8`
    settings:
      graphsage: &graphsage {batch_size: 512, fanouts: [25, 10], lr: 0.03, weight_decay: 0.0}
      graphsage-dgl: *graphsage
      vr-gcn: {batch_size: 256, fanout: 1, lr: 0.03, weight_decay: 0.0}
      fastgcn: {batch_size: 1024, lr: 0.01, samples: 5988, weight_decay: 0.0001}
      as-gcn: {batch_size: 1024, lr: 0.01, samples: 8192, weight_decay: 0.0}
      ladies: {batch_size: 256, lr: 0.001, samples: 8192, weight_decay: 1e-05}
      cluster-gcn: &cluster-gcn {lr: 0.01, parts: 137, parts_per_batch: 17, weight_decay: 0.0}
      cluster-gcn-dgl: *cluster-gcn
      graphsaint-edge: {edges: 2750, lr: 0.03, weight_decay: 1e-05}
      graphsaint-rw: &graphsaint-rw {lr: 0.03, roots: 172, walk_length: 4, weight_decay: 0.0}
      graphsaint-rw-dgl: *graphsaint-rw
      labor: {batch_size: 512, fanouts: [25, 10], lr: 0.01, weight_decay: 0.0}
      yoso: {basis_lr: 0.001, lr: 0.03, measurements: 1024, rank: 256, weight_decay: 0.0001}
      full-batch: {lr: 0.01, weight_decay: 0.0}
      sgc: {lr: 0.2, weight_decay: 0.0}
      mlp: {batch_size: 1024, lr: 0.01, weight_decay: 0.0005}
