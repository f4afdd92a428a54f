"""Statistical publishers, one module each."""
