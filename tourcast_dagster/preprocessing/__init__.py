"""Detection of disruptions, closures and capacity limits."""
