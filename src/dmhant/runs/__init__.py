"""A run from start to use: fitting, its folder, predictions, updates and analysis."""
