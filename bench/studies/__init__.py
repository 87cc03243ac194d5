"""`study FILE.yaml`: many datasets and models, planned whole, with one report."""
