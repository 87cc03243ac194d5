"""The built-in methods. Any module in this folder is found by the harness."""

# The tests hold these modules to the contract. Any other's batches are validated in every run.
TESTED = (
    *("as_gcn", "cluster_gcn", "dgl_variants", "fastgcn", "full_batch", "gas", "graphsage"),
    *("graphsaint", "labor", "ladies", "mlp", "pladies", "ppr", "random_node", "shadow", "sign"),
    *("smoothed", "vr_gcn", "yoso"),
)
