"""Finite MDPs, their exact solutions, and the hardness measures of the theory."""
