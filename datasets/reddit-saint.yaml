# Hamilton et al. 2017, in the version of Zeng et al. 2020: the graph in the YOSO paper's Table 2.
name: reddit-saint
description: Reddit as GraphSAINT ships it (23.2M stored edges; PyG's Reddit2)
format: graphsaint
metric: micro-f1
downloads:
  - file: adj_full.npz
    url: https://drive.usercontent.google.com/download?id=1sncK996BM5lpuDf75lDFqCiDZyErc1c2&confirm=t
  - file: feats.npy
    url: https://drive.usercontent.google.com/download?id=1ZsHaJ0ussP1W722krmEIp_8pwKAoi5b3&confirm=t
  - file: class_map.json
    url: https://drive.usercontent.google.com/download?id=1JF3Pjv9OboMNYs2aXRQGbJbc4t_nDd5u&confirm=t
  - file: role.json
    url: https://drive.usercontent.google.com/download?id=1nJIKd77lcAGU4j-kVNx_AIGEkveIKz3A&confirm=t
counts:
  # The split is said to be 153,932 / 23,699 / 55,334; that is unconfirmed, so it is not checked.
  nodes: 232965
  listed_edges: 23213838
  features: 602
  classes: 41
recipes:
  node:
    source: published
    settings:
      # Each method's sampler and rate from its authors' Reddit recipe, on the shared model.
      # Those papers train inductively, and this card does not: protocol=inductive gives theirs.
      graphsage: &graphsage {fanouts: [25, 10], batch_size: 512, lr: 0.01}
      graphsage-dgl: *graphsage
      vr-gcn: {fanout: 1, batch_size: 512, lr: 0.01}
      cluster-gcn: &cluster {parts: 1500, parts_per_batch: 20, lr: 0.005}
      cluster-gcn-dgl: *cluster
      graphsaint-edge: {edges: 6000, coverage: 50, lr: 0.01}
      graphsaint-rw: &walks {roots: 2000, walk_length: 4, coverage: 50, lr: 0.01}
      graphsaint-rw-dgl: *walks
      # fastgcn, as-gcn, ladies and yoso keep the defaults that follow the graph. The published
      # layer budgets (64 to 1,000) would leave most rows of a batch empty here, and the YOSO
      # paper's M is below the default; `--preset paper` has the paper's.
  link:
    settings:
      max_steps: 100  # an epoch over all edges would be thousands of steps
