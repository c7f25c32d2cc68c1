"""Configs, the one loop for every model, and the run folder."""
