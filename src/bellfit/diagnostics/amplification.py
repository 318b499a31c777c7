"""The two terms by which LSTD can magnify the error of the best linear fit, estimated from a log.

With w the whitened features of (s, a), and w' the policy's mean features at the next state, K = mean w w'^T.
Amortila, Jiang and Szepesvari (2023). `mdp.measures.lstd` has the same terms for a known model.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bellfit.approx.sample import Sample
from bellfit.base.arrays import Floats, Ints
from bellfit.base.statistics import clustered_error
from bellfit.logs.log import Log
from bellfit.mdp.measures.lstd import ROUNDING, lstd_bounds
from bellfit.mdp.measures.span import Span

_CLEAR_OF_ZERO = 3.0  # standard errors
_MAX_UNSEEN = 0.5  # Beyond this the states hardly repeat, and the part of the norm that is seen means nothing.


@dataclass(frozen=True)
class Amplification:
    sigma_min: float  # of I - gamma K; at zero LSTD's equations do not fix the answer
    sigma_min_error: float  # its standard error
    singular: bool  # whether it cannot be told from zero
    projected_norm: float | None  # ||Pi P|| over the next states and actions that the log acts in
    projected_norm_at_least: float  # ||K||, which needs no repeated states
    unseen_share: float  # of the next states and actions: those that the log never acts in
    bound: float | None  # on LSTD's error over the best fit's; None if any of them is unseen, or if singular
    growth: float  # the spectral radius of gamma K; above 1, iterating a linear fit diverges


def amplification(
    log: Log, sample: Sample, features: Floats, probabilities: Floats, gamma: float, unit: Ints
) -> Amplification:
    """`features` and the policy's `probabilities` have a row a state. Rows of one `unit` may depend on each other."""
    mu = np.zeros(probabilities.shape)
    mu[sample.state, sample.action] = sample.count / sample.rows
    cells = [np.flatnonzero(sample.action == action) for action in range(sample.actions)]
    # One block of features an action, each whitened on that action's own rows.
    blocks = [
        features @ Span(np.sqrt(mu[sample.state[own], action, None]) * features[sample.state[own]]).to_theta
        if len(own)
        else features[:, :0]
        for action, own in enumerate(cells)
    ]
    ahead = np.hstack([probabilities[:, [action]] * block for action, block in enumerate(blocks)])
    arriving = sparse.csr_array(sparse.diags_array(sample.count / sample.rows) @ sample.successors)
    flows = np.hstack([arriving[own].T @ block[sample.state[own]] for own, block in zip(cells, blocks, strict=True)])
    cross = flows.T @ ahead

    arrivals = arriving.sum(axis=0)
    unseen = float(arrivals @ (1 - (probabilities * (mu > 0)).sum(axis=1)) / (arrivals.sum() or 1))
    unseen = unseen if unseen > ROUNDING else 0.0
    spread = np.divide(probabilities**2, mu, out=np.zeros_like(mu), where=mu > 0).sum(axis=1)
    bounds = lstd_bounds(cross, (flows * spread[:, None]).T @ flows, gamma)

    # To first order the smallest singular value moves as u'(A)v does, which is a mean over the rows.
    left, _, right = np.linalg.svd(np.eye(len(cross)) - gamma * cross)
    directions, ends = np.column_stack([left[:, -1], right[-1]]), np.cumsum([block.shape[1] for block in blocks])
    along = np.array([block @ part for block, part in zip(blocks, np.split(directions, ends[:-1]), strict=True)])
    u, v = along[log.action, sample.of_point[log.point]].T
    following = log.at_next_points((ahead @ right[-1])[sample.of_point])
    # Whitening is estimated too, which takes out the noise in the lengths of u and v.
    terms = u * (v - gamma * following) - bounds.sigma_min * (u**2 + v**2) / 2
    error = clustered_error(terms, unit) / log.transitions
    singular = bounds.sigma_min <= _CLEAR_OF_ZERO * error
    return Amplification(
        sigma_min=bounds.sigma_min,
        sigma_min_error=error,
        singular=singular,
        projected_norm=bounds.projected_norm if unseen <= _MAX_UNSEEN else None,
        projected_norm_at_least=float(np.linalg.norm(cross, 2)),
        unseen_share=unseen,
        bound=None if unseen or singular else bounds.sharp_bound,
        growth=gamma * float(np.abs(np.linalg.eigvals(cross)).max()),
    )
