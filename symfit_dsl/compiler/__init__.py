"""Formula and data to a Model: roles, SymPy columns, derivatives and cached kernels."""
