"""Acting, and the policy file."""
