"""Many-armed bandits: reservoirs, adversaries, learners and relaxed regret."""
