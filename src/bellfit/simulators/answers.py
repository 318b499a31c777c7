"""An expert whose answers are kept on disk."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bellfit.base.errors import InputError
from bellfit.base.plain import plain
from bellfit.simulators.meter import CountedExpert, Meter
from bellfit.simulators.protocols import Expert


def describe(observation: Any) -> str:
    """Return an observation in full, as text that is the same in every run."""
    return json.dumps(
        plain(observation), default=lambda part: plain(vars(part)) if hasattr(part, "__dict__") else repr(part)
    )


def digest(observation: Any) -> str:
    """Return a checksum of an observation that is the same in every run."""
    return hashlib.sha256(describe(observation).encode()).hexdigest()[:24]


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
            if not b'{"problem"'.startswith(content[:10]):
                raise ValueError("another program's file")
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
        key = digest(observation)
        if (question := self._question(key, step)) not in self._answers:
            self._answers[question] = action = self._expert(observation, step)
            self._append({"observation": describe(observation)[:200], "step": step, "action": action, "key": key})
            self.new_answers += 1
        return self._answers[question]
