"""Linear algebra, threads and geometry, on clean arrays."""
