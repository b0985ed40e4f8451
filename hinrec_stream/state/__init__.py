"""What the engine remembers, as arrays, and the kernels that change it."""
