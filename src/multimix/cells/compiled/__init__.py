"""What every kernel is built from: vectors, buffers and the calling convention."""
