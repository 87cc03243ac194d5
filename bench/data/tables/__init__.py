"""A user's own files, read in stages.

1. `files` chooses the files.
2. `text` makes a table of `columns` from each, as `graph_files` does from GraphML and its like.
3. `edges` finds the ends of the edges, and `nodes` the node of every other row.
4. `roles` says what each column is for, and `labels`, `features` and `edge_values` read it.
5. `graph` puts them together, and `typed` does so for several types of node.

At each stage, `checks` holds what was read against the rest. Start with `graph.read`.
"""
