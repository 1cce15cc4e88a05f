"""Which answers can still matter to a query that filters or ranks by probability."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from prdb.inference.kernels import Reals


@dataclass(frozen=True)
class Focus:
    """Only answers between `above` and `below` matter, and only the `top` likeliest."""

    above: float | None = None
    top: int | None = None
    # The query does not show the value. It needs only its side of each threshold, and its rank.
    is_hidden: bool = False
    below: float | None = None  # never together with `top`

    def dismissed(self, lower: Reals, upper: Reals) -> NDArray[np.bool_]:
        """The answers for which any value within their bounds gives the query the same result."""
        bar = 0.0 if self.above is None else self.above
        if self.top is not None and self.top < len(lower):
            bar = max(bar, np.partition(lower, -self.top)[-self.top]) if self.top > 0 else np.inf
        ceiling = np.inf if self.below is None else self.below
        is_out = (upper < bar) | (lower > ceiling)
        if not self.is_hidden:
            return is_out
        is_in = (lower > max(self.above or 0.0, 0.0)) & (upper < ceiling)
        if self.top is not None:
            starts, ends = np.sort(lower[~is_out]), np.sort(upper[~is_out])
            is_in &= np.searchsorted(starts, upper, "right") - np.searchsorted(ends, lower, "left") == 1
        return is_out | is_in


EVERY_ANSWER = Focus()
