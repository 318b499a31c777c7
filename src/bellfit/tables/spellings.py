"""Telling another spelling of a label from another label."""

import os
import re
from collections.abc import Iterable

from bellfit.tables.cells import fold

MAX_CODE_LENGTH = 2  # Up to this length case often carries meaning, as in the genotypes AA, Aa and aa.


def usual_spellings(commonest_first: Iterable[str]) -> dict[str, str]:
    """Map each rarer spelling of a word to its commonest."""
    commonest: dict[str, str] = {}
    usual = {spelling: commonest.setdefault(fold(spelling), spelling) for spelling in commonest_first}
    return {spelling: meant for spelling, meant in usual.items() if spelling != meant}


def is_code(spelling: str) -> bool:
    return len(fold(spelling)) <= MAX_CODE_LENGTH


def is_slip(written: str, known: str) -> bool:
    """Say whether one letter of a word was dropped, added, changed or swapped. sold, room_b and s12 are no slips."""
    if written[:1] != known[:1] or abs(len(written) - len(known)) > 1:
        return False
    head = os.path.commonprefix([written, known])  # noqa: RUF071 (these are words, not paths)
    rests = (written[len(head) :], known[len(head) :])
    tail = os.path.commonprefix([rest[::-1] for rest in rests])[::-1]  # noqa: RUF071
    one, other = (rest.removesuffix(tail) for rest in rests)
    before = re.split(r"[\W\d_]", head)[-1]
    after = re.split(r"[\W\d_]", tail)[0]
    if not (before and (one + other).isalpha()):
        return False
    if len(one) == len(other) == 2:
        return one == other[::-1]
    is_changed = len(one) == len(other) == 1 and after != ""
    return (is_changed or len(one + other) == 1) and len(before + after) >= 3
