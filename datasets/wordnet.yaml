# A node is a synset of WordNet 3.0 (Princeton University), an edge is any pointer between two, and
# the label is the synset's lexicographer file. A node's features are the IDF-weighted mean, over
# its gloss, of the word embeddings of all-MiniLM-L6-v2 (the table alone, not the transformer).
# They are scaled to unit length, centred, reduced to 128 by PCA and stored as float16.
# The 60/20/20 split is NumPy's default_rng(0).permutation of nouns, verbs, adjectives and adverbs,
# in that order.
name: wordnet
description: WordNet's synsets with features of their glosses, as plain tables (no download)
format: tables
metric: accuracy
counts:
  nodes: 117659
  edges: 183789
  features: 128
  classes: 45
  train: 70595
  valid: 23532
  test: 23532
fingerprint: 47f235ec30823438
recipes:
  node:
    settings:
      # It validated best of 0, 3, 6 and 12 for the first, and as well as 12 for the second.
      yoso-smooth: {gain: 6}
      sgc-smooth: {gain: 6}
