"""The config, and the one training loop for every model."""
