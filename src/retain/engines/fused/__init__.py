"""Plain SGD on the MLP, compiled. Only `limits` may be imported without loading Numba."""
