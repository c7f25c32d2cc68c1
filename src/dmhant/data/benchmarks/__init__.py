"""The named data sets: their catalogue, their downloads and the simulator."""
