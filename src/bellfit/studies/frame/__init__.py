"""What the studies share: findings, figures, and the runner."""
