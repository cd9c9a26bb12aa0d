"""Vectors, buffers, caching and the calling protocol: the only users of Numba's internals."""
