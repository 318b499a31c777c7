"""Every tuned number of off-policy evaluation, with its source or the world that set it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EstimationSettings:
    # Growing the basis. A score is a sum over its robust standard error.
    entry_score: float = 4.0  # About one false pick in 16,000 tests, which is a round's worth.
    history_score: float = 6.0  # At 4, history stands in for missing state features, and the weights explode.
    matched_score: float = 3.5  # of the same feature, in matched rows. Set on Offers, which has no memory.
    max_rounds: int = 18  # The walls use them all.
    rounds_a_stage: int = 3  # Rows are weighted anew between stages.
    calm_change: float = 0.2  # standard errors. A round that moves the estimate less is calm, and calm ends the growth.
    early_rounds: int = 2  # find what a smooth world needs.
    late_share: float = 1 / 3  # of the estimate's change after them may still be to come. Set on the walls.
    prior_rows: float = 0.5  # of a grown feature, which shrink its coefficient. Set on the walls and the narrow logs.
    max_factors: int = 3  # of the state in one feature, as is usual for MARS (Friedman, 1991)
    shortlist: int = 40  # candidates that get the exact test, for each equation and round
    min_feature_rows: float = 20.0  # effective rows behind a feature, so that its score is nearly normal
    min_novelty: float = 1e-3  # the share of a candidate's sum of squares that must lie outside the basis
    few_levels: int = 8  # So few actions or levels get slopes and interactions of their own.
    category_parents: int = 3  # that a category of few levels may join in one round
    max_cancellation_growth: float = 1.5  # An optional step is undone if sum |w| / sum w grows by more.
    focus_quantile: float = 0.99  # caps the policy's weights where they weigh the rows of the next stage
    tail_share: float = 0.02  # at each end of a column, where a second fit is flat. Set on the narrow Fishery.
    max_shared_variance: float = 0.85  # of a projection with a column or another projection. Set on Furnace.
    order_score: float = 4.0  # Numeric actions count as ordered where neighbours are this clearly alike.
    action_knots: int = 6  # of the spline in an ordered action. Set on the 50 prices.

    # Walls. All were set on the slanted and the curved wall.
    crossing_penalty: float = 2.0  # A logged crossing cancels so many modelled ones.
    wall_evidence: float = 25.0  # modelled crossings that are left
    wall_margin: float = 0.15  # standard deviations, within which a fitted wall may be off
    max_walls: int = 3
    wall_columns: int = 8  # at most, among which a wall is sought

    # Choosing the estimator
    max_lone_share: float = 0.2  # A table is tried if fewer of the rows are alone in their state. Set on Sepsis.
    few_states: int = 20  # A basis has nothing to add to a table of so few.
    max_stray_share: float = 0.005  # of the policy's time, in cells that a table lacks. Set on Stock and Garnet.
    misfit_score: float = 3.0  # A table's cells differ from the basis's fit by this much, or the basis serves.
    negligible_leverage: float = 0.02  # of the weighted rows. So much of a hidden cause's bias stays in the estimate.
    overfitting_score: float = 2.0  # standard errors between the weights alone and with a fit of more leverage
    few_stages: int = 3  # Up to so many, importance weights stay usable whatever they cost.
    max_error_ratio: float = 1.25  # In longer episodes they may cost this much in standard error.
    min_weighted_episodes: float = 15.0  # effective ones, for importance weights to be believed
    disagreement_score: float = 3.0  # Two estimates that differ by so many standard errors are both covered.
    ragged_share: float = 0.3  # of a constant's misses. A tree makes fewer of a rule's choices; set on the 60 items.

    # Noise
    max_leverage: float = 0.9  # Beyond it a row's residual says nothing, and the pooled one stands in.
    drift_score: float = 3.5  # of a trend over a long record's blocks

    # Gaps
    surely_avoided: float = 200.0  # rows that the policy would have spent on an action, where the log spent none
    holes_a_single: float = 2.5  # Chance leaves about as many cells empty as with one row (Good, 1953).
    chance_hole_rows: float = 60.0  # A tree finds a run of one action this long by chance. Set on curved confounding.
    edge_allowance: float = 4.0  # times the rate at which a covered policy passes the log's extremes by chance
    edge_rows: int = 12  # A column's outermost rows are at least so many,
    edge_share: float = 0.003  # and at least this share. Set on Machine and the buses.
    crowded_share: float = 0.08  # of the policy's time in those rows, for it to press past the edge
    loop_rows: tuple[int, int] = (3, 50)  # a state, up to which a table's closed loop is chance; more at discount 1
    max_regions: int = 128  # of the chain that looks for gaps
    max_slots: int = 1400  # regions times actions, since the solve is dense
    region_rows: int = 10  # of each action in such a region

    # Escapes from the log's range. All were set on Boiler.
    thin_share: float = 0.02  # of the policy's time, in regions with under 3 rows of its action, for it to be played
    escape_episodes: int = 200
    escape_neighbours: int = 12  # rows that a step draws from. The nearest alone would repeat its luck.
    escape_steps: int = 100
    escape_margin: float = 0.5  # standard deviations past the range. Noise alone passes it by less.
    escape_tolerance: float = 0.02  # the discounted share of the episodes that are still played, at which to stop

    # Rollouts. All were set on CartPole and Acrobot.
    rollout_steps: int = 80_000
    rollout_episodes: tuple[int, int] = (60, 4000)
    max_rollout_length: int = 1500
    negligible_discount: float = 0.004  # A rollout stops here, and the fitted value stands for the rest.
    max_coordinates: int = 12  # Nearest rows are not near in more.
    min_model_rows: int = 200
    max_model_terms: int = 130
    rows_a_term: int = 8
    max_step_error: float = 0.5  # of the spread of a column's change under one action; pure noise gives 1.4
    min_matched_ends: float = 0.2  # the share of terminations that the model must predict
    min_ends: int = 8  # to fit a classifier of terminations
    end_rule_share: float = 0.8  # of the nearest row's mistakes, which that classifier must stay under
    reach: float = 2.5  # times the distance within which all but one logged row in 200 has a match
    drift_share: float = 1 / 6  # of the values' range, for each unit of relative error in one step
    fit_share: float = 0.2  # A rollout may be off by this share of its distance from the fitted value.

    # Comparisons
    max_constants: int = 4  # that are scored beside a learned policy. Each costs one more estimate.

    # Hidden confounding
    choice_rows: int = 6000  # that fit the model of the logged choices, so that it costs little beside an estimate
    max_choice_terms: int = 100
    driver_score: float = 3.0  # A column is named as moving the choices from about one false case in 700 on.
    stratum_rows: int = 50  # that follow the policy. A quantile of fewer understates its loss by over 2%.
    max_strata: int = 256

    # The verdict. Rewards outside the log can be anything, so widening cannot make up for a large gap.
    max_gap_chance: float = 0.2
    max_gap_share: float = 0.25
    min_episodes: float = 4.0  # effective ones, to measure noise at all
    ample_episodes: float = 25.0
    notable_share: float = 0.25  # A source of error is worth a word once it widens the interval by this share.
    overshoot: float = 0.05  # of the attainable range, by which a stable fit may pass it
    max_cancellation: float = 4.0  # sum |w| / sum w of a stable fit. Set on the narrow logs.
    max_lengthening: float = 20.0  # times the longest episode, for a policy at discount 1 to count as ending


SETTINGS = EstimationSettings()
