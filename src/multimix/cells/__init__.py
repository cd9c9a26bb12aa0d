"""Cell families, one file each, with their compiled kernels."""
