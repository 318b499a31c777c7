"""Planning with a simulator: DELPHI, TensorPlan, the polynomial cases and the imitation baselines."""
