"""The clock of the features, which does not depend on the data's unit."""

from typing import NamedTuple

import numpy as np

from dmhant.data.cascades import Cascades


class TimeScale(NamedTuple):
    """Times count from the first training event, in median gaps between a cascade's consecutive events."""

    origin: float
    unit: float
    day: float | None = None  # Its length in the data's unit, if that is known

    @classmethod
    def of(cls, training: Cascades, day: float | None) -> "TimeScale":
        gaps = np.diff(training.times)[training.position[1:] > 0]
        unit = float(np.median(gaps[gaps > 0])) if (gaps > 0).any() else 1.0
        return cls(float(np.nan_to_num(np.fmin.reduce(training.times))), unit, day)

    def __call__(self, times: np.ndarray | float) -> np.ndarray:
        return (np.asarray(times) - self.origin) / self.unit
