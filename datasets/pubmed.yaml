name: pubmed
description: PubMed citation graph
format: planetoid
