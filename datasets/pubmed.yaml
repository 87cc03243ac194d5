# Sen et al. 2008; Namata et al. 2012. Files and split by Yang, Cohen and Salakhutdinov 2016.
name: pubmed
description: PubMed citation graph
format: planetoid
metric: accuracy
downloads:
  - file: ind.pubmed.graph
    url: https://raw.githubusercontent.com/kimiyoung/planetoid/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data/ind.pubmed.graph
    sha256: 5b89f0036ca22909471f1e6558eb42fa06e0c730a577bde5b058b40638f81dc9
  - file: ind.pubmed.allx
    url: https://raw.githubusercontent.com/kimiyoung/planetoid/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data/ind.pubmed.allx
    sha256: 508e538e2abdccdd54c4d3e9f49d638b4af7107d85845f66ddea5a5152658b7e
  - file: ind.pubmed.ally
    url: https://raw.githubusercontent.com/kimiyoung/planetoid/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data/ind.pubmed.ally
    sha256: 0c37bbe3b5014ec365e9d393cf4791925e5ed94fb194305d74f064a8d7b50f0e
  - file: ind.pubmed.tx
    url: https://raw.githubusercontent.com/kimiyoung/planetoid/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data/ind.pubmed.tx
    sha256: 4eb5f5d0f30f26497eb0ac6ac9719d09c67e284f1ed0385c93f3ef27a671da3d
  - file: ind.pubmed.ty
    url: https://raw.githubusercontent.com/kimiyoung/planetoid/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data/ind.pubmed.ty
    sha256: ee2e0d4819d9fbcc403689c3bf2e49face401b605932f093bc58ab6461130fdd
  - file: ind.pubmed.y
    url: https://raw.githubusercontent.com/kimiyoung/planetoid/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data/ind.pubmed.y
    sha256: e6c807633307a07ed659249006536a147c7999c797f11a2560752990181b41b3
  - file: ind.pubmed.test.index
    url: https://raw.githubusercontent.com/kimiyoung/planetoid/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data/ind.pubmed.test.index
    sha256: b101d421688bbaecbd82e8a18f1e282378d6830f3a37666f28ebc47f844341b5
counts:
  nodes: 19717
  edges: 44324
  features: 500
  classes: 3
  train: 18217
  valid: 500
  test: 1000
fingerprint: 235eded7a83cf1c9
recipes:
  node:
    source: tuned  # `yoso-bench tune --trials 8`, on the full split
    settings:
      graphsage: &graphsage {batch_size: 1024, fanouts: [25, 10], lr: 0.03, precompute: off, weight_decay: 0.0}
      graphsage-dgl: *graphsage
      vr-gcn: {batch_size: 1024, fanout: 8, lr: 0.01, weight_decay: 0.0001}
      fastgcn: {batch_size: 1024, lr: 0.03, precompute: off, samples: 19717, weight_decay: 0.0}
      as-gcn: {batch_size: 1024, lr: 0.01, samples: 8192, weight_decay: 0.0}
      ladies: {batch_size: 2048, lower_samples: 4658, lr: 0.03, precompute: off, samples: 4378, weight_decay: 0.0001}
      pladies: {batch_size: 4096, lr: 0.3, precompute: off, samples: [13597, 4106], weight_decay: 0.0001}
      cluster-gcn: &cluster-gcn {lr: 0.03, parts: 384, parts_per_batch: 64, precompute: off, weight_decay: 0.0001}
      cluster-gcn-dgl: *cluster-gcn
      gas: {lr: 0.03, parts: 4928, parts_per_batch: 144, precompute: off, weight_decay: 1e-05}
      graphsaint-edge: {edges: 1971, lr: 0.03, messages: counts, precompute: off, weight_decay: 0.0}
      graphsaint-rw: &graphsaint-rw {lr: 0.03, messages: counts, precompute: off, roots: 500, walk_length: 4, weight_decay: 0.0}
      graphsaint-rw-dgl: *graphsaint-rw
      random-node: {lr: 0.03, nodes: 6000, precompute: off, weight_decay: 0.0001}
      shadow: {batch_size: 2048, fanouts: [20, 20], lr: 0.03, weight_decay: 0.0001}
      ppr: {batch_size: 1024, lr: 0.03, neighbours: 16, walk_length: 2, weight_decay: 0.0}
      labor: {batch_size: 1024, fanouts: [25, 10], lr: 0.03, precompute: off, weight_decay: 0.0}
      yoso: {basis_lr: 0.01, batch_size: 4096, lr: 0.01, measurements: 512, powers: [2], rank: 256, weight_decay: 0.0005}
      full-batch: {lr: 0.03, precompute: off, weight_decay: 0.0}
      sgc: {batch_size: 2048, lr: 0.3, powers: [2, 4], weight_decay: 0.0001}
      sign: {batch_size: 1024, hops: 4, lr: 0.01, weight_decay: 0.0}
      mlp: {batch_size: 2048, lr: 0.03, weight_decay: 0.0001}
    splits:
      public:
        settings: {weight_decay: 0.0005}  # Kipf and Welling's, which validated better than none
  link:
    settings:
      # Chosen on validation scores with graphsage and full-batch.
      link_loss: bce
      link_decoder: mlp
      dropout: 0.7
      batch_size: 4096
