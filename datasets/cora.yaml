# Sen et al. 2008; Namata et al. 2012. Files and split by Yang, Cohen and Salakhutdinov 2016.
name: cora
description: Cora citation graph
format: planetoid
metric: accuracy
downloads:
  - file: ind.cora.graph
    url: https://raw.githubusercontent.com/kimiyoung/planetoid/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data/ind.cora.graph
    sha256: 58f13302f39dde8852dad6fe6d15b89b077b6d7f837626bce671ef80344b383d
  - file: ind.cora.allx
    url: https://raw.githubusercontent.com/kimiyoung/planetoid/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data/ind.cora.allx
    sha256: 9419ba2f26f5c35243db64aba110e0f35a04851609e0dc5433450676ca6b8543
  - file: ind.cora.ally
    url: https://raw.githubusercontent.com/kimiyoung/planetoid/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data/ind.cora.ally
    sha256: 2b998f5cc7fedc86e7f97ca2498f47a1ffc1462c29e2d578b23bf3f62b6e7d71
  - file: ind.cora.tx
    url: https://raw.githubusercontent.com/kimiyoung/planetoid/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data/ind.cora.tx
    sha256: b9afbaa4a400df991f6f02ef677e1e44da55ffc04801fd02f9e673987829226a
  - file: ind.cora.ty
    url: https://raw.githubusercontent.com/kimiyoung/planetoid/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data/ind.cora.ty
    sha256: 41f5ac76596a1699cc33f53084a2419e92961c42bb75f36fc38e616d348532ad
  - file: ind.cora.y
    url: https://raw.githubusercontent.com/kimiyoung/planetoid/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data/ind.cora.y
    sha256: 94465c14eb53e04ca262198dcbb2521ee8af60fb3f3d546cd6ca24a511b0e7d1
  - file: ind.cora.test.index
    url: https://raw.githubusercontent.com/kimiyoung/planetoid/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data/ind.cora.test.index
    sha256: 297ce89af2b51a6a194181c7dbe1796c6a1cf9cd9349a88383b1b1e227867875
counts:
  nodes: 2708
  edges: 5278
  features: 1433
  classes: 7
  train: 1208
  valid: 500
  test: 1000
fingerprint: 015b2e3ca85fb1f7
recipes:
  node:
    source: tuned  # `yoso-bench tune --trials 8`, on the full split
    settings:
      graphsage: &graphsage {batch_size: 256, fanouts: [25, 10], lr: 0.03, precompute: off, weight_decay: 0.0}
      graphsage-dgl: *graphsage
      vr-gcn: {batch_size: 256, fanout: 2, lr: 0.03, weight_decay: 0.0}
      fastgcn: {batch_size: 256, lr: 0.03, precompute: on, samples: 2708, weight_decay: 0.0}
      as-gcn: {batch_size: 256, lr: 0.03, samples: 2048, weight_decay: 0.0}
      ladies: {batch_size: 256, lower_samples: 749, lr: 0.03, precompute: on, samples: 429, weight_decay: 0.0}
      pladies: {batch_size: 512, lr: 0.03, precompute: off, samples: [4290, 1670], weight_decay: 0.0001}
      cluster-gcn: &cluster-gcn {lr: 0.03, parts: 108, parts_per_batch: 13, precompute: on, weight_decay: 0.0}
      cluster-gcn-dgl: *cluster-gcn
      gas: {lr: 0.03, parts: 169, parts_per_batch: 26, precompute: off, weight_decay: 0.0001}
      graphsaint-edge: {edges: 270, lr: 0.01, messages: counts, precompute: on, weight_decay: 0.0}
      graphsaint-rw: &graphsaint-rw {lr: 0.03, messages: rescaled, precompute: off, roots: 135, walk_length: 4, weight_decay: 0.0001}
      graphsaint-rw-dgl: *graphsaint-rw
      random-node: {lr: 0.03, nodes: 1354, precompute: off, weight_decay: 0.0}
      shadow: {batch_size: 256, fanouts: [10, 20], lr: 0.01, weight_decay: 0.0}
      ppr: {batch_size: 1024, lr: 0.03, neighbours: 32, walk_length: 2, weight_decay: 1e-05}
      labor: {batch_size: 512, fanouts: [25, 25], lr: 0.03, precompute: off, weight_decay: 0.0001}
      yoso: {basis_lr: 0.001, lr: 0.01, measurements: 512, powers: [2, 4], rank: 128, weight_decay: 0.0}
      full-batch: {lr: 0.03, precompute: off, weight_decay: 0.0001}
      sgc: {lr: 0.3, weight_decay: 0.0001}
      sign: {batch_size: 512, hops: 6, lr: 0.01, weight_decay: 0.0001}
      mlp: {batch_size: 64, lr: 0.003, weight_decay: 0.0005}
    splits:
      public:
        settings: {weight_decay: 0.0005}  # Kipf and Welling's, which validated better than none
  link:
    source: tuned  # `yoso-bench tune --trials 8`, with the loss that validated better
    settings:
      link_loss: cosine
      graphsage: &graphsage-link {batch_size: 2048, fanouts: [25, 10], lr: 0.001, precompute: off, weight_decay: 0.0001}
      graphsage-dgl: *graphsage-link
      vr-gcn: {batch_size: 256, fanout: 2, lr: 0.001, weight_decay: 0.0001}
      fastgcn: {batch_size: 1024, lr: 0.01, precompute: on, samples: 2708, weight_decay: 0.0}
      as-gcn: {batch_size: 256, lr: 0.001, samples: 16384, weight_decay: 1e-05}
      ladies: {batch_size: 1024, lower_samples: 589, lr: 0.001, precompute: on, samples: 4496, weight_decay: 1e-05}
      pladies: {batch_size: 256, lr: 0.001, precompute: on, samples: [652, 661], weight_decay: 0.0}
      cluster-gcn: &cluster-gcn-link {lr: 0.001, parts: 27, parts_per_batch: 6, precompute: off, weight_decay: 0.0001}
      cluster-gcn-dgl: *cluster-gcn-link
      gas: {lr: 0.001, parts: 84, parts_per_batch: 52, precompute: on, weight_decay: 1e-05}
      graphsaint-edge: {edges: 68, lr: 0.001, messages: counts, precompute: off, weight_decay: 0.0005}
      graphsaint-rw: &graphsaint-rw-link {lr: 0.001, messages: counts, precompute: off, roots: 540, walk_length: 4, weight_decay: 1e-05}
      graphsaint-rw-dgl: *graphsaint-rw-link
      random-node: {lr: 0.01, nodes: 1354, precompute: on, weight_decay: 0.0}
      shadow: {batch_size: 2048, fanouts: [128], lr: 0.001, weight_decay: 0.0005}
      ppr: {batch_size: 2048, lr: 0.001, neighbours: 32, walk_length: 3, weight_decay: 0.0005}
      labor: {batch_size: 512, fanouts: [25, 10], lr: 0.001, precompute: off, weight_decay: 0.0005}
      yoso: {basis_lr: 0.001, lr: 0.01, measurements: 512, powers: [2, 4], rank: 128, weight_decay: 0.0}
      full-batch: {lr: 0.001, precompute: off, weight_decay: 0.0001}
      sgc: {lr: 0.01, weight_decay: 0.0001}
      sign: {batch_size: 1024, hops: 1, lr: 0.001, weight_decay: 1e-05}
      mlp: {batch_size: 1024, lr: 0.003, weight_decay: 0.0}
