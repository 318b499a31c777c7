"""Online exploration: practical explorers, and the algorithms for general function classes."""
