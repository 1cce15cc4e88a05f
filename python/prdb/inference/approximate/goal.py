"""When bounds are close enough."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from prdb.inference.kernels import Reals

EXACT_ERROR = 1e-9


@dataclass(frozen=True)
class Goal:
    """Either error suffices. With neither, the goal is a relative `EXACT_ERROR`. `seconds` is for all answers."""

    rel_error: float | None = None
    abs_error: float | None = None
    seconds: float | None = None

    def is_met(self, lower: Reals, upper: Reals) -> NDArray[np.bool_]:
        rel_error = EXACT_ERROR if self.rel_error is None and self.abs_error is None else self.rel_error
        gap = upper - lower
        return (gap <= (rel_error or 0) * (upper + lower)) | (gap <= 2 * (self.abs_error or 0))
