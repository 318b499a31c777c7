"""What `bellfit plan` is given: a problem put together from names, and an expert whose answers are kept on disk."""

import dataclasses
import hashlib
import inspect
import json
import os
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bellfit.base.errors import BellfitError, InputError
from bellfit.base.plain import plain
from bellfit.instances.planning.examples import EXAMPLES
from bellfit.planning.task import Features, check_timing
from bellfit.simulators.gym import discrete_actions, time_limit
from bellfit.simulators.loading import load_function, make_environment
from bellfit.simulators.meter import CountedExpert, Meter
from bellfit.simulators.protocols import Expert

_PACKAGE = os.fspath(Path(__file__).parents[1]) + os.sep


@dataclass(frozen=True)
class Problem:
    env: Any
    features: Features
    expert: Expert | None = None
    horizon: int | None = None
    gamma: float = 1.0
    bound: float = 100.0
    deterministic: bool | None = None
    stationary: bool = False
    expert_value: float | None = None  # known for the built-in examples only

    @property
    def actions(self) -> range:
        if hasattr(self.env, "action_space"):
            return discrete_actions(self.env)
        return range(self.env.n_actions) if hasattr(self.env, "stages") else self.env.actions


def users_function(reference: str, option: str) -> Callable[[Any, int], Any]:
    """Load a function whose failures say where they happened, with no traceback."""
    function = load_function(reference, option)

    def call(observation: Any, step: int) -> Any:
        try:
            return function(observation, step)
        except BellfitError:
            raise
        except Exception as error:
            raise InputError(
                f"{option} {reference} raised {type(error).__name__} on {observation!r:.80} at step {step}: {error}. "
                "It is called as function(observation, step)."
            ) from error

    return call


@contextmanager
def users_code(env: str) -> Iterator[None]:
    """Turn a failure inside the environment's own reset or step into a message. Any other failure is bellfit's."""
    try:
        yield
    except BellfitError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        if not any(frame.name in ("reset", "step") and not frame.filename.startswith(_PACKAGE) for frame in frames):
            raise
        raise InputError(
            f"{env} raised {type(error).__name__} at {frames[-1].filename}, line {frames[-1].lineno}: {error}. "
            "Mend the environment, or check that --horizon is not past its last step."
        ) from error


def assemble(
    env: str, options: Sequence[str], features: str | None, expert: str | None, settings: Mapping[str, Any]
) -> Problem:
    """Return a built-in example, or the user's problem. Settings that are not None replace the defaults."""
    given = {name: value for name, value in settings.items() if value is not None}
    if env in EXAMPLES:
        if options:
            raise InputError(f'The example "{env}" takes no --option. Name a Gymnasium id to set options.')
        world = EXAMPLES[env](0)
        problem = Problem(
            world.env() if world.deterministic else world.simulator(),
            world.features,
            world.expert,
            world.horizon,
            world.gamma,
            world.bound,
            world.deterministic,
            world.stationary,
            None if expert or {"horizon", "gamma"} & set(given) else world.expert_value,
        )
        if features is not None:
            given["features"] = users_function(features, "--features")
    elif features is None:
        raise InputError(
            f'"{env}" is not a built-in example ({", ".join(EXAMPLES)}). For an environment of your own, give '
            "--features module:function, where function(observation, step) returns a vector."
        )
    else:
        made = make_environment(env, options)
        if not any(hasattr(made, name) for name in ("action_space", "checkpoint", "stages")):
            raise InputError(f"{env} returned a {type(made).__name__}. It must return a Gymnasium environment.")
        problem = Problem(made, users_function(features, "--features"))
        if hasattr(made, "stages"):
            problem = dataclasses.replace(problem, horizon=made.horizon, gamma=made.gamma)
        elif given.get("gamma", 1) == 1:
            problem = dataclasses.replace(problem, horizon=getattr(made, "time_limit", None) or time_limit(made))
    if expert is not None and expert != "ask":
        given["expert"] = users_function(expert, "--expert")
    problem = dataclasses.replace(problem, **given)
    check_timing(problem.horizon, problem.gamma)
    return problem


def source_digest(reference: str) -> str | None:
    """Return a checksum of the file that defines a function, since an edit to it can change the answers."""
    file = getattr(inspect.getmodule(load_function(reference)), "__file__", None)
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()[:24] if file else None


def describe(observation: Any) -> str:
    """Return an observation in full, as text that is the same in every run."""
    return json.dumps(
        plain(observation), default=lambda part: plain(vars(part)) if hasattr(part, "__dict__") else repr(part)
    )


class AnswerBook:
    """An expert whose answers go to a file as they come, so that a later run does not ask them again.

    The file has one JSON object a line. A line with `problem` heads the answers to that problem. Answers to other
    problems stay in the file, and are not used.
    """

    def __init__(
        self, path: Path, problem: Mapping[str, Any], expert: Expert, actions: range, stationary: bool
    ) -> None:
        self.new_answers = 0
        self._path, self._stationary = path, stationary
        self._expert = CountedExpert(expert, actions, Meter())  # So that only a valid answer is written down.
        self._answers: dict[tuple[str, int | None], int] = {}
        self._append(None if self._read(problem) else {"problem": problem})

    def _read(self, problem: Mapping[str, Any]) -> bool:
        """Take up the answers to this problem, and say whether the file ends among them."""
        is_ours = False
        try:
            content = self._path.read_bytes() if self._path.exists() else b""
            whole = content[: content.rfind(b"\n") + 1]  # A line that an interruption cut short is dropped.
            for entry in map(json.loads, filter(bytes.strip, whole.splitlines())):
                if "problem" in entry:
                    is_ours = entry["problem"] == problem
                elif is_ours:
                    self._answers[self._question(entry["key"], entry["step"])] = entry["action"]
            if whole != content:
                os.truncate(self._path, len(whole))
        except (OSError, ValueError, TypeError, KeyError) as error:
            raise InputError(
                f"{self._path} cannot be read as saved answers. Mend it, or choose another --out."
            ) from error
        return is_ours

    def _append(self, entry: Mapping[str, Any] | None) -> None:
        """Write one line through to the disk. With None, only find out now whether that would work."""
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab") as file:
                file.write(b"" if entry is None else json.dumps(entry).encode() + b"\n")
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise InputError(f"Cannot write {self._path}: {error.strerror}. Choose another --out.") from error

    def _question(self, key: str, step: int) -> tuple[str, int | None]:
        return key, None if self._stationary else step

    def __call__(self, observation: Any, step: int) -> int:
        text = describe(observation)
        key = hashlib.sha256(text.encode()).hexdigest()[:24]
        if (question := self._question(key, step)) not in self._answers:
            self._answers[question] = action = self._expert(observation, step)
            self._append({"observation": text[:200], "step": step, "action": action, "key": key})
            self.new_answers += 1
        return self._answers[question]
