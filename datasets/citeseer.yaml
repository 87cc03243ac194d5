# Sen et al. 2008; Namata et al. 2012. Files and split by Yang, Cohen and Salakhutdinov 2016.
name: citeseer
description: CiteSeer citation graph
format: planetoid
metric: accuracy
downloads:
  - file: ind.citeseer.graph
    url: https://raw.githubusercontent.com/kimiyoung/planetoid/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data/ind.citeseer.graph
    sha256: d79a4ef9d3e7169aee8946145f6b7306e35bc79bffad26346cfb94e10e9912a7
  - file: ind.citeseer.allx
    url: https://raw.githubusercontent.com/kimiyoung/planetoid/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data/ind.citeseer.allx
    sha256: 2ac30345d95c9ec933a817ee0bdd6a5f077f8c184a20e696910192d534414668
  - file: ind.citeseer.ally
    url: https://raw.githubusercontent.com/kimiyoung/planetoid/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data/ind.citeseer.ally
    sha256: f704b2d986dde6c2669934de1f3ae5696a6cf9455c0f6b2646a2d135ea0a1c95
  - file: ind.citeseer.tx
    url: https://raw.githubusercontent.com/kimiyoung/planetoid/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data/ind.citeseer.tx
    sha256: 539a8906a2da97628d212f2fdd668c109a8b3f0d36574b59e5d3fd5b5303da21
  - file: ind.citeseer.ty
    url: https://raw.githubusercontent.com/kimiyoung/planetoid/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data/ind.citeseer.ty
    sha256: 55e5bd1ba1e733a04598753ad1a8d57957f4b8f89e74519f41f4f4938767e4ce
  - file: ind.citeseer.y
    url: https://raw.githubusercontent.com/kimiyoung/planetoid/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data/ind.citeseer.y
    sha256: 8ba87e515d8e3ee3cf52f6d2c5b86aa73f11ecad825a808455209ec26cd54924
  - file: ind.citeseer.test.index
    url: https://raw.githubusercontent.com/kimiyoung/planetoid/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data/ind.citeseer.test.index
    sha256: 2af990671580b6b2df5d158d1038f8292e30c9cd821b5453f399659b25b723d4
counts:
  nodes: 3327
  edges: 4552
  features: 3703
  classes: 6
  train: 1812
  valid: 500
  test: 1000
fingerprint: edbc66afeebce89d
recipes:
  node:
    source: tuned  # `yoso-bench tune --trials 8`, on the full split
    settings:
      graphsage: &graphsage {batch_size: 128, fanouts: [25, 25], lr: 0.001, precompute: off, weight_decay: 1e-05}
      graphsage-dgl: *graphsage
      vr-gcn: {batch_size: 512, fanout: 1, lr: 0.001, weight_decay: 0.0005}
      fastgcn: {batch_size: 256, lr: 0.001, precompute: on, samples: 832, weight_decay: 0.0001}
      as-gcn: {batch_size: 512, lr: 0.001, samples: 512, weight_decay: 0.0001}
      ladies: {batch_size: 256, lower_samples: 687, lr: 0.03, precompute: on, samples: 371, weight_decay: 0.0}
      pladies: {batch_size: 128, lr: 0.003, precompute: off, samples: [3450, 1264], weight_decay: 0.0001}
      cluster-gcn: &cluster-gcn {lr: 0.001, parts: 532, parts_per_batch: 32, precompute: off, weight_decay: 0.0005}
      cluster-gcn-dgl: *cluster-gcn
      gas: {lr: 0.01, parts: 207, parts_per_batch: 15, precompute: off, weight_decay: 0.0}
      graphsaint-edge: {edges: 83, lr: 0.001, messages: counts, precompute: on, weight_decay: 0.0005}
      graphsaint-rw: &graphsaint-rw {lr: 0.003, messages: counts, precompute: off, roots: 42, walk_length: 2, weight_decay: 0.0005}
      graphsaint-rw-dgl: *graphsaint-rw
      random-node: {lr: 0.01, nodes: 1664, precompute: off, weight_decay: 0.0}
      shadow: {batch_size: 64, fanouts: [10, 20], lr: 0.001, weight_decay: 0.0005}
      ppr: {batch_size: 64, lr: 0.003, neighbours: 8, walk_length: 3, weight_decay: 0.0001}
      labor: {batch_size: 256, fanouts: [25, 10], lr: 0.03, precompute: off, weight_decay: 0.0}
      yoso: {basis_lr: 0.01, lr: 0.003, measurements: 512, powers: [2], rank: 64, weight_decay: 0.0001}
      full-batch: {lr: 0.001, precompute: off, weight_decay: 0.0001}
      sgc: {lr: 0.1, weight_decay: 0.0}
      sign: {batch_size: 1024, hops: 4, lr: 0.003, weight_decay: 0.0}
      mlp: {batch_size: 256, lr: 0.003, weight_decay: 0.0}
    splits:
      public:
        settings: {weight_decay: 0.0005}  # Kipf and Welling's, which validated better than none
  link:
    settings:
      link_loss: cosine  # it validated better than bce
