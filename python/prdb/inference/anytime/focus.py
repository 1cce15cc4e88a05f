"""Which answers can still matter to a query that filters or ranks by probability."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from prdb.inference.kernels import Reals


@dataclass(frozen=True)
class Focus:
    """Only answers that reach `above` matter, and only the `top` likeliest."""

    above: float | None = None
    top: int | None = None

    def dismissed(self, lower: Reals, upper: Reals) -> NDArray[np.bool_]:
        bar = 0.0 if self.above is None else self.above
        if self.top is not None and self.top < len(lower):
            bar = max(bar, np.partition(lower, -self.top)[-self.top]) if self.top > 0 else np.inf
        return upper < bar


EVERY_ANSWER = Focus()
