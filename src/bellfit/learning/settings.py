"""Every tuned number of the learners, with its source or the world that set it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LearningSettings:
    # Scoring
    min_groups: int = 10  # Fewer would leave a fold with one.
    max_folded_rows: tuple[int, int] = (60_000, 300_000)  # of long episodes, and of short ones. More get a holdout.
    ample_cell_rows: int = 100  # A table with fewer still gains from every row, so it gets folds at any size.
    few_steps: int = 3  # of a short episode
    max_repeats: int = 3  # of the folds. One alone covered 88% with single splits.
    repeated_rows: int = 8000  # in all repeats together
    settled_share: float = 0.02  # of the points. Folds that differ in fewer are not repeated.
    held_out_shares: tuple[float, float] = (0.2, 0.3)  # of a large log, and of a small one
    ample_held_out: int = 1500  # groups

    # Fitting
    tolerance: float = 1e-3  # of the values; a table is cheap, and gets `table_tolerance`
    table_tolerance: float = 1e-7
    max_jumps: int = 8  # Later jumps change the policy in few states, between nearly equal actions.
    table_jumps: int = 40
    max_plain: int = 300  # iterations, where jumps fail

    # Sizing the candidates. All were set on Machine, Dosing, Offers and Pricing, unless another world is named.
    max_caution: float = 30.0  # Set on Sepsis, like the next.
    rows_a_caution: float = 1 / 3  # that an action needs in a noisy table
    min_rows: int = 3  # for an action to count as supported, in a log that is large and noisy
    large_rows: int = 500  # of each action, for a log to count as large
    tiny_rows: int = 100  # A smaller log whose states repeat gets only the table.
    sufficient_cell_rows: int = 300  # a state, of the rarest action. Then no other fit adds to a table.
    max_terms: int = 300  # of a quadratic
    rows_a_term: int = 10
    max_weights: int = 3000  # features times actions
    quadratic_caution: float = 0.5
    linear_caution: float = 2.0
    centres_a_root: float = 2.2  # times the root of an action's rows
    centres: tuple[int, int] = (6, 400)
    radial_fits: tuple[tuple[int, float, float], ...] = ((3, 0.02, 1), (1, 0.15, 2))  # coarseness, smoothing, caution
    trees: int = 16
    leaf_a_root: float = 0.5  # times the root of an action's rows
    fine_leaf_ratio: int = 4
    leaf_a_caution: float = 5.0
    finest_forest: tuple[int, int] = (24, 3)  # trees and leaf. Set on a slippery grid.
    network_decays: tuple[float, ...] = (12, 4)  # Set on Furnace.
    network_penalties: tuple[float, ...] = (1, 0.3, 0.1)  # Set on CartPole.

    min_boosted_cells: int = 500
    max_boosted_actions: int = 16  # The trees are asked once for each.
    effect_leaf_ratio: int = 3  # of a second forest of the effects, since those are often smooth
    amount_degrees: tuple[int, ...] = (2, 4)
    max_smooth_terms: int = 600
    min_amount_rows: int = 8  # on each side of an amount, so that a policy keeps off the very edge of the log

    # Refining the last backup
    missed_effect_level: float = 0.05  # of each of two tests. A false alarm costs only time.
    max_tested_levels: int = 50

    # Trees
    default_depth: int = 2
    max_depth: int = 8
    min_leaf_rows: float = 25.0
    min_leaf_share: float = 0.05  # of a log that is too small for that
    quick_search: tuple[int, float] = (31, 2e7)  # cuts a column, and additions a search
    thorough_search: tuple[int, float] = (127, 2e9)
    tree_rounds: int = 4  # of searching where the trees so far go. Set on Stock.
    logged_share: float = 0.2  # the weight of the logged states in the search, beside the greedy policy's
    simplicity_share: float = 0.05  # of the best gain, which a simpler policy may fall short by
    rival_errors: float = 4.0  # An action that trails the chosen constant by fewer might as well have won.
    slope_prior: tuple[float, float] = (0.5, 0.4)  # mean and spread. Set on 22 small worlds, rhc and actg175.
    prediction_error: float = 0.5  # of the shortfall that the fitted values predict for a simpler policy

    # Keeping records out of the policy file
    min_state_rows: int = 3  # the threshold rule of statistical disclosure control
    max_rare_share: float = 0.3  # of the rows. With more, the states are as good as continuous.

    # Budgets
    limit_level: float = 0.95  # of the interval whose upper end keeps to a limit
    price_steps: int = 14
    price_tolerance: float = 1e-3  # on a scale from 0 to 1
    price_sweeps: int = 4  # over several limits
    curve_prices: int = 15

    # Confounding and history
    history_errors: float = 2.0  # standard errors by which a policy must gain from the past
    small_trial: int = 1000  # episodes
    typical_rows: int = 4  # over whose adjusting columns values are averaged
    weighting_score: float = 3.0  # of the weights against the residuals
    even_weights: float = 0.1  # Weights this close to their mean differ only by the regions' noise.

    # Stacking (Breiman, 1996)
    validation_share: float = 0.25
    max_trial_rows: int = 40_000  # that the candidates are first fitted to
    min_validation_groups: int = 8
    max_tournament_rows: int = 5000  # enough to find the fits that are far off
    outclassed: float = 4.0  # times the tournament's best score
    prior_spread: float = 0.25  # of each weight around an equal share
    min_weight: float = 0.08
    table_weight: float = 0.2  # Where a table weighs more, neighbouring states say little. Set on Sepsis.

    # Dropping policies that get stuck. Set on a slippery grid.
    max_screen_rows: int = 15_000
    screen_trees: int = 8
    screen_tolerance: float = 1e-2
    maximisation_bias: float = 0.4  # of a fine leaf's noise, which a policy has learned and the forest sees again
    screen_score: float = 5.0
    max_length_ratio: float = 1.5  # of a policy's episodes to the logged ones, at discount 1

    # Keeping a policy inside the log. Set on Boiler.
    tolerated_gap_chance: float = 0.05
    trimmed_rows: tuple[int, ...] = (0, 8, 40)  # how many of an action's most extreme rows lie outside its range
    max_fences: int = 6  # that are set or tightened, one after another
    max_trimmed_share: float = 0.2

    # Policy search in a model of deterministic dynamics. Set on CartPole and Acrobot.
    search_starts: int = 12
    max_exit_chance: float = 0.2  # for a rollout to speak for a policy
    search_rounds: int = 4
    perturbations: int = 40
    starts_a_perturbation: int = 4
    finalists: int = 5
    perturbation_sizes: tuple[float, float] = (0.02, 0.6)  # times the typical difference between actions
    worthwhile_gain: float = 2e-4  # of the attainable range


SETTINGS = LearningSettings()
