"""Names the code of binaries and of the kernel, with its lines and inlined functions."""
