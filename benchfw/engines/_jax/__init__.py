"""JAX. Importing this package or its `engines` does not import it."""
