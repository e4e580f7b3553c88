"""Row access, the BLAS shim and the kernels, which the engine and the methods share."""
