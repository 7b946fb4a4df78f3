"""What `make bench-gpu` bundles, to check and time nybble on a machine with an NVIDIA GPU."""
