"""Find which series of a table are markets and which are sums of others. `detection` is the entry point."""
