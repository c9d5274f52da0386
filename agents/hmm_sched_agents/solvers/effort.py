"""How a solver's work and time are split between its search, and ranking and scoring agents afterwards."""

import numpy as np

from hmm_sched_env._support.limits import Allowance, Deadline

DEFAULT_WORK = 1e11  # about 20 s
_SEARCH_SHARE = 0.85  # of `seconds`
_FINISHING_WORK = 7e9, 3e10  # the least and the most; between them, a third of the search's
_LEAST_SECONDS = 0.5  # for finishing
_GRACE, _LONGEST_GRACE = 0.1, 1.0  # a share of `seconds`, and seconds, by which finishing may overrun


class Effort:
    """The limits of one call of `solve`."""

    def __init__(self, work: float, seconds: float | None) -> None:
        self.work, self._deadline = work, Deadline(seconds)
        self.search = Allowance(work, self._deadline.left(_SEARCH_SHARE))

    def part(self, share: float) -> "Effort":
        """Return a share of what is left, for one of several problems."""
        part = Effort(self.work * share, self._deadline.left(share))
        part.search = self.search.part(share * _SEARCH_SHARE)
        return part

    def finishing(self) -> Allowance:
        """Return what ranking and scoring agents may take once the search has ended, even if time is up."""
        work = float(np.clip(self.work / 3, *_FINISHING_WORK))
        left = 0.0 if self.search.interrupted else self._deadline.left()
        if left is None:
            return Allowance(work)
        grace = min(_LONGEST_GRACE, _GRACE * (self._deadline.seconds or 0))
        return Allowance(work, max(left, _LEAST_SECONDS) + grace)
