"""Cascades, the data set, its splits and its batches."""
