# Which method reaches the target first, by mean degree, width of the features and where they lie:
# `make regimes` draws results/regimes/regimes.png. All graphs are SYNTHETIC, of 50,000 nodes.
#
# A node's own features say little of its class. The denser a graph, the fewer of a node's edges stay
# in its class, so the task needs the neighbours at every degree. A card's target is 0.02 under the
# best validation score of the exact model in about ten seconds, and serves memory and disk alike.
out: ../results/regimes
device: cpu
seeds: 3
methods: [graphsage, cluster-gcn, graphsaint-rw, yoso, sgc, sign]

datasets:
  - {name: regimes/degree-5-width-32.yaml, settings: &narrow {budget: 3.5, validations: 28}}
  - {name: regimes/degree-25-width-32.yaml, settings: *narrow}
  - {name: regimes/degree-100-width-32.yaml, settings: *narrow}
  - {name: regimes/degree-5-width-512.yaml, settings: &wide {budget: 3, validations: 20}}
  - {name: regimes/degree-25-width-512.yaml, settings: *wide}
  - {name: regimes/degree-100-width-512.yaml, settings: *wide}

  - name: regimes/degree-5-width-32.yaml
    settings: &narrow-on-disk {features: disk, budget: 6, validations: 20}
  - {name: regimes/degree-25-width-32.yaml, settings: *narrow-on-disk}
  - {name: regimes/degree-100-width-32.yaml, settings: *narrow-on-disk}
  - name: regimes/degree-5-width-512.yaml
    settings: &wide-on-disk {features: disk, budget: 5, validations: 12, sign.hops: 2}  # four outlast it
  - {name: regimes/degree-25-width-512.yaml, settings: *wide-on-disk}
  - {name: regimes/degree-100-width-512.yaml, settings: *wide-on-disk}
