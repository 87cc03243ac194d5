# What readers of the YOSO paper ask, on the large real graphs; docs/yoso.md has the answers:
# `yoso-bench study studies/yoso.yaml --data-root DIR`.
out: ../results/yoso
device: cpu
seeds: 3

datasets:
  # Beside the methods that do not sample or keep histories, and with ΦPΦᵀ as the reading of Eq. 6.
  - &wordnet
    name: wordnet
    settings: {budget: 5, validations: 10, target: 0.77}
    methods: &rivals
      [graphsage, vr-gcn, gas, sgc, sign, {name: yoso, sweep: {forward: [projected]}}]
  - &arxiv
    name: arxiv-tape
    settings: {budget: 5, validations: 10, target: 0.74}
    methods: *rivals
  - &circuits
    name: gnn-re
    settings: {budget: 3, validations: 10, target: 0.80}
    methods: *rivals

  # With a Φ that knows nothing of the graph.
  - {<<: *wordnet, methods: &blind [{name: yoso, sweep: {phi: [uniform, random]}}]}
  - {<<: *arxiv, methods: *blind}
  - {<<: *circuits, methods: *blind}
