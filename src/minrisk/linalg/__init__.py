"""Feature matrices: validation, scaling and the products through which solvers read them."""
