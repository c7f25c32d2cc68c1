"""The Numba, SIMD and Triton code behind the shared operations.

A kernel stays only while it makes training at least 10% faster than the best plain PyTorch that was found.
Its file gives the gain, measured on one thread.
"""
