"""What every other package stands on: errors, array types, kernels, files and workers."""
