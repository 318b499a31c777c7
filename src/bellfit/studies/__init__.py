"""One module a claim of the theory. `bellfit reproduce` finds and runs every module here.

A claim's id is its module's name, with hyphens. The module defines:

- `STATEMENT`: the claim, in one or two plain sentences;
- `SOURCE`: where it is made;
- `KIND`: what its evidence is, as a key of `frame.finding.KINDS`;
- `run(*, seed=0, ...) -> Finding`: its other keywords have defaults, and let a test shrink it or break its premise;
- optionally `NEEDS = ("jax", "neural")`: a module that it needs, and the extra that installs it.

`frame.finding` has `Finding` and its checks, and `frame.charts` has figures. `--list` imports every module, so
JAX and scikit-learn are imported inside `run`.
"""
