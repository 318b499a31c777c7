"""The peer: d3rlpy's FQE on arrays in an .npz file. Runs in the peers' environment, and prints the start value."""

import sys
from types import SimpleNamespace

import d3rlpy
import numpy as np
import torch

STEPS = 10_000

data = np.load(sys.argv[1])
observations, actions, gamma = data["observations"], int(data["actions"]), float(data["gamma"])
dataset = d3rlpy.dataset.MDPDataset(
    observations,
    data["action"],
    data["reward"],
    data["terminated"],
    data["truncated"],
    action_space=d3rlpy.ActionSpace.DISCRETE,
    action_size=actions,
)


def choose(batch):
    """The observation's last entries flag the target's action."""
    return batch[:, -actions:].argmax(dim=1)


d3rlpy.seed(0)
torch.set_num_threads(1)
# Its targets move once an interval, so give it enough of those for the horizon.
settings = d3rlpy.ope.FQEConfig(gamma=gamma, learning_rate=1e-3, target_update_interval=25 if gamma == 0.99 else 100)
fqe = d3rlpy.ope.DiscreteFQE(SimpleNamespace(impl=SimpleNamespace(predict_best_action=choose)), settings)
fqe.fit(dataset, STEPS, STEPS, logger_adapter=d3rlpy.logging.NoopAdapterFactory(), show_progress=False)
starts = observations[data["starts"]]
print(fqe.predict_value(starts, starts[:, -actions:].argmax(axis=1)).mean())
