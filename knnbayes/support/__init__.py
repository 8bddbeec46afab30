"""What every part uses: errors, array types, kernels, threads, memory and files."""
