"""Numbers and dates as times."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dmhant.data.arrays import Where, to_arrow


class Stamps(NamedTuple):
    times: np.ndarray
    exact: np.ndarray


def parse_stamps(values: Any, where: Where) -> Stamps:
    times = to_arrow(values).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return Stamps(times, times.view(np.int64))
