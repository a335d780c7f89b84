"""Modal identification of vibrating structures, in JAX."""
