"""Readers, the catalogue, splits, graphs, batches and the simulator."""
