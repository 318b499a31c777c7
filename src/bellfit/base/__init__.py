"""What every other package stands on: errors, array types, kernels, tables and files."""
