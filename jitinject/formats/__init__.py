"""The files of perf and of the runtimes. Nothing else knows a byte's offset in them."""
