# Authors, papers, terms and venues of DBLP (Fu et al. 2020; Lv et al. 2021), from the copy in
# github.com/liun-online/HeCo (Wang et al. 2021), at commit 20e8ca204283. An author's class is one of
# four fields. Its 1,217 training authors are HGB's, of which a seeded fifth validates.
#
# The files are written_by.csv, uses.csv and appears_in.csv, each with paper_id and the other type's
# id; author.csv with author_id, label and split; and author_features.npz, paper_features.npz and
# term_features.npy. Venues have no features.
name: dblp
description: DBLP's authors, papers, terms and venues, as typed tables (no download)
format: tables
metric: macro-f1
counts:
  nodes: 26128
  listed_edges: 119783
  features: 4615
  classes: 4
  train: 974
  valid: 243
  test: 2840
fingerprint: c27313950c4a3e7d
