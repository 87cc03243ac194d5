"""`yoso-bench check`: the rules that every method and model passes."""
