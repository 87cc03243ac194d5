"""The built-in methods. Any module in this folder is found by the harness."""
