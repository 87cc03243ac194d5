"""A name that cached kernels refer to. Nothing else belongs here."""
