"""Tree ensembles, neural networks and pretrained models."""
