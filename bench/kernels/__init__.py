"""Compiled kernels over CSR arrays. Results never depend on the thread count."""
