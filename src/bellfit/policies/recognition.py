"""Recognising, in any later log, the episodes that chose a policy.

A fingerprint holds an episode's label and first state, which stay the same when it grows. The first state alone
recognises it under a new label. Where first states repeat, a fresh log matches both by chance, and the sketches decide.
"""

from dataclasses import dataclass

import numpy as np

from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.logs.dataset import Dataset
from bellfit.logs.fingerprints import mix
from bellfit.logs.schema import Schema
from bellfit.policies.marks import FIRST_REWARD, Marked, Marks
from bellfit.policies.overlap import CHANCE, CLOSE, Overlap, by_lone_keys, by_mix
from bellfit.policies.sketches import MIN_EPISODES, Sketch, chance_below

_MAX_REPEATS = 0.05  # the share of episodes with another's first state, up to which a first state names an episode
_COMMON = 5  # episodes. The sketch without labels leaves out a rarer first state, which could name a person.
_LABELLED_COARSENESS = 1.0
_UNLABELLED_COARSENESS = 0.25
_EPISODES_A_CELL_SUM = 2  # A number on its own names nobody, so its sketch may be finer.
_MIN_KINDS = 4  # of episodes. With fewer, a fresh log has the same mix too often.
_SHUFFLES = 3
_RARE_MATCHES = 0.05  # as many as so few shuffles can miss, so that one match alone proves nothing


@dataclass(frozen=True, eq=False)
class Recognised:
    episodes: list[Bools]  # of each part, those that chose the policy
    more_are_hidden: bool = False  # The others hold some too, and nothing tells which.
    correlation: float = 0.0  # the most that an overlap which went unseen could give the two logs' noise


@dataclass(frozen=True, eq=False)
class TrainingEpisodes:
    fingerprints: Ints  # sorted
    starts: Ints  # sorted apart from them
    size: float
    depth: int
    cell: int
    is_labelled: bool
    likeness: float  # the chance that two episodes with one first state take one course
    labelled: Sketch | None  # of labels with their courses
    unlabelled: Sketch | None  # of courses with their first states, where those repeat
    cells: Sketch | None  # of one number from each episode, where first states repeat

    @classmethod
    def of(cls, marks: Marks, depth: int, cell: int = FIRST_REWARD) -> "TrainingEpisodes":
        starts = np.sort(marks.start)
        is_labelled = bool(marks.label.any())
        labelled = None
        unlabelled = None
        cells = None
        likeness = 1.0
        if marks.size >= MIN_EPISODES and is_labelled:
            labelled = Sketch.of(_labelled_keys(marks), marks.weight, _LABELLED_COARSENESS)
            likeness = float(np.ceil(20 * _likeness(marks)) / 20)
        if marks.size >= MIN_EPISODES and not _are_distinct(starts):
            unlabelled = Sketch.of(_unlabelled_keys(marks, starts), marks.weight, _UNLABELLED_COARSENESS)
            cells = Sketch.of(marks.cell, marks.weight, _LABELLED_COARSENESS, _EPISODES_A_CELL_SUM)
        size = float(round(marks.size))
        fingerprints = np.sort(marks.fingerprints)
        return cls(fingerprints, starts, size, depth, cell, is_labelled, likeness, labelled, unlabelled, cells)

    def found_in(self, data: Dataset, schema: Schema) -> Recognised:
        marked = Marked.of(data, schema, self.depth, self.cell)
        old = self._found_by_label(marked.marks)
        old[~old] = self._found_by_start(marked.marks[~old], all_are_found=old.sum() >= len(self.starts))
        if not old.any():
            old = self._found_by_place(marked.marks)
        episodes = marked.episodes_of(old)
        rest = marked.marks[~old]
        if old.sum() >= len(self.starts) or not len(rest):
            return Recognised(episodes)
        overlap = self._overlap(rest)
        if overlap.is_evident or self._shares_rare_starts(rest) or self._is_close_by_label(rest, CLOSE):
            return Recognised(episodes, more_are_hidden=True)
        if old.any() or _are_distinct(self.starts):
            return Recognised(episodes)
        shared = np.clip(overlap.most * rest.size, 0, min(self.size, rest.size))
        return Recognised(episodes, correlation=float(shared / np.sqrt(self.size * rest.size)))

    def _found_by_label(self, marks: Marks) -> Bools:
        nothing = np.zeros(len(marks), bool)
        if not (self.is_labelled and marks.label.any()):
            return nothing
        matches = _among(marks.fingerprints, self.fingerprints)
        return matches if matches.any() and self._are_old(marks, matches) else nothing

    def _are_old(self, marks: Marks, matches: Bools) -> bool:
        """Whether the matching episodes are the very ones that chose the policy, and no others with their numbers."""
        matched = marks[matches]
        is_beyond_chance = _is_beyond(len(matched), self._matches_by_chance(marks) + _RARE_MATCHES)
        if _are_distinct(self.starts):
            return is_beyond_chance or len(matched) >= CLOSE * min(len(marks), len(self.starts))
        if self.labelled is None:
            return is_beyond_chance or len(matched) >= len(self.starts)
        keys = _labelled_keys(matched)
        if (
            len(matched) == len(self.starts)
            and self.labelled.fits(keys, matched.weight)
            and self._has_same_mix(matched)
        ):
            return True
        distance = self.labelled.distance(keys, matched.weight)
        if_old = abs(self.size - matched.size) + self.labelled.rounding_variance
        are_new = 1 - chance_below(distance / if_old, len(self.labelled.sums)) < CHANCE
        is_suspect = is_beyond_chance or self._is_moved_window(marks, matches)
        return self._is_close_by_label(matched, 1.0) or (is_suspect and not are_new)

    def _is_moved_window(self, marks: Marks, matches: Bools) -> bool:
        """Whether some old labels are gone and new ones have come. A log that counts anew does only one of the two.

        This shows only with a single first state, where a fingerprint is as good as a label.
        """
        is_by_label = self.starts[0] == self.starts[-1] and (marks.start == self.starts[0]).all()
        return bool(is_by_label and matches.sum() < len(self.starts) and (~matches).sum() >= MIN_EPISODES)

    def _matches_by_chance(self, marks: Marks) -> float:
        """Count the matches when labels and first states are paired at random."""
        rng = np.random.default_rng(0)
        label = np.sort(marks.label)
        start = mix(np.sort(marks.start))
        shuffles = (mix(label + rng.permutation(start)) for _ in range(_SHUFFLES))
        return float(np.mean([_among(shuffled, self.fingerprints).sum() for shuffled in shuffles]))

    def _is_close_by_label(self, marks: Marks, max_ratio: float) -> bool:
        if self.labelled is None or not marks.label.any():
            return False
        # Fresh episodes under old labels share this many courses at most, by the Cauchy-Schwarz inequality.
        shared = min(self.size, marks.size) * max(self.likeness, _likeness(marks))
        if_fresh = self.size + marks.size - 2 * shared + self.labelled.rounding_variance
        ratio = self.labelled.distance(_labelled_keys(marks), marks.weight) / if_fresh
        return ratio < max_ratio and chance_below(ratio, len(self.labelled.sums)) < CHANCE

    def _found_by_start(self, marks: Marks, all_are_found: bool) -> Bools:
        matches = _among(marks.start, self.starts)
        if all_are_found or not _are_distinct(self.starts):
            return np.zeros(len(marks), bool)
        # First states may be distinct by luck, so allow for one more repeat than the log showed.
        by_chance = len(marks) * (_repeated_share(self.starts) + 2 / len(self.starts))
        is_evident = _is_beyond(len(np.unique(marks.start[matches])), by_chance) or matches.all()
        return matches & is_evident

    def _found_by_place(self, marks: Marks) -> Bools:
        """Under new numbers or none, the old episodes often still stand together at one end of the log."""
        place = np.arange(len(marks))
        for end in (place < len(self.starts), place >= len(marks) - len(self.starts)):
            if self._is_copy(marks[end]):
                return end
        return np.zeros(len(marks), bool)

    def _is_copy(self, marks: Marks) -> bool:
        has_same_starts = np.array_equal(np.sort(marks.start), self.starts) and round(marks.size) == self.size
        is_varied = len(np.unique(marks.course + mix(marks.start))) >= _MIN_KINDS
        return has_same_starts and is_varied and self._has_same_mix(marks)

    def _overlap(self, marks: Marks) -> Overlap:
        if self.unlabelled is None or self.cells is None or marks.size < MIN_EPISODES:
            return Overlap()
        keys = _unlabelled_keys(marks, self.starts)
        tests = [
            by_mix(self.unlabelled, self.size, keys, marks.weight),
            by_lone_keys(self.unlabelled, self.size, keys, marks.weight),
            by_lone_keys(self.cells, self.size, marks.cell, marks.weight),
        ]
        return Overlap(any(one.is_evident for one in tests), min(one.most for one in tests))

    def _shares_rare_starts(self, marks: Marks) -> bool:
        """A fresh episode has a first state that one old episode had with the chance 2 N2 / N (Good, 1953)."""
        starts, counts = np.unique(self.starts, return_counts=True)
        pairs = np.count_nonzero(counts == 2)
        # The count of pairs is itself noisy, so take a high one.
        by_chance = len(marks) * 2 * (pairs + 3 * np.sqrt(pairs) + 1) / len(self.starts)
        ordered = np.sort(marks.start)
        lone = starts[counts == 1]
        copies = np.searchsorted(ordered, lone, "right") - np.searchsorted(ordered, lone)
        return _is_beyond(int(np.count_nonzero(copies)), by_chance) or _lacks_zeros(copies)

    def _has_same_mix(self, marks: Marks) -> bool:
        return self.unlabelled is not None and self.unlabelled.fits(_unlabelled_keys(marks, self.starts), marks.weight)


def digest(marks: Marks, transitions: int) -> int:
    """Hash a whole log. Of its actions and rewards only sketches go in, so that no guess at a record can be checked."""
    words = [np.array([marks.fingerprints.sum(), transitions], np.uint64)]
    if marks.size >= MIN_EPISODES:
        labelled = Sketch.of(_labelled_keys(marks), marks.weight, _LABELLED_COARSENESS)
        unlabelled = Sketch.of(marks.course, marks.weight, _UNLABELLED_COARSENESS)
        words += [np.round(one.sums / one.step).astype(np.int64).view(np.uint64) for one in (labelled, unlabelled)]
    joined = np.concatenate(words)
    return int(mix(joined + mix(np.arange(len(joined)))).sum())


def _labelled_keys(marks: Marks) -> Ints:
    return mix(marks.label + mix(marks.course))


def _unlabelled_keys(marks: Marks, old_starts: Ints) -> Ints:
    starts, counts = np.unique(old_starts, return_counts=True)
    return mix(marks.course + marks.start * _among(marks.start, starts[counts >= _COMMON]))


def _among(keys: Ints, known: Ints) -> Bools:
    """`known` is sorted."""
    if not len(known):
        return np.zeros(len(keys), bool)
    return np.asarray(known[np.searchsorted(known, keys).clip(max=len(known) - 1)] == keys)


def _copies(keys: Ints) -> Floats:
    """Return how many other entries each key has."""
    _, place, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return np.asarray(counts[place] - 1.0)


def _repeated_share(starts: Ints) -> float:
    return float(np.mean(_copies(starts) > 0))


def _are_distinct(starts: Ints) -> bool:
    return _repeated_share(starts) <= _MAX_REPEATS


def _likeness(marks: Marks) -> float:
    """Where no other episode has the same first state, any other stands in."""
    same_start = _copies(marks.start)
    with_any = _copies(marks.course) / max(len(marks) - 1, 1)
    same_course = _copies(mix(marks.course + mix(marks.start)))
    return float(np.mean(np.where(same_start > 0, same_course / np.maximum(same_start, 1), with_any)))


def _lacks_zeros(counts: Ints) -> bool:
    """Poisson counts, whatever their means, are zero at least as often as exp(-mean), by Jensen's inequality."""
    from scipy.special import bdtr

    return len(counts) > 0 and bool(bdtr(np.sum(counts == 0), len(counts), np.exp(-counts.mean())) < CHANCE)


def _is_beyond(count: int, by_chance: float) -> bool:
    return bool(count > 1.25 * by_chance + 5 * np.sqrt(by_chance))
