"""The Numba, SIMD and Triton code behind the shared operations."""
