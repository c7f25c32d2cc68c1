"""Seeds in a run's own ids."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dmhant.data.features import Features
from dmhant.data.prepared import Prepared
from dmhant.forecast import seeds
from dmhant.forecast.forecaster import Forecaster
from dmhant.forecast.periods import Period, Periods
from dmhant.util.errors import whole_number


class SeedChooser:
    """Without a forecaster, it chooses among the rules that only count."""

    def __init__(self, forecaster: Forecaster | None, data: Prepared) -> None:
        self.forecaster, self.data = forecaster, data

    @cached_property
    def periods(self) -> Periods:
        return Periods.of(self.data)

    def seeds(self, count: int, content: Features | None) -> pd.DataFrame:
        count = whole_number(count, "count")
        is_absolute, periods = self.data.context.clock == "absolute", self.periods
        memory, cascades = self.data.memory("all", is_absolute), self.data.dataset.cascades
        whole = Period(cascades, np.arange(len(cascades)), -np.inf, memory.end if is_absolute else np.inf)
        past, method = seeds.Past.before(whole, memory, self.forecaster), seeds.BY_FORECAST
        if content:
            chosen = seeds.forecast_audiences(past, count, content)
        else:
            valid = seeds.reaches(periods.train, periods.valid, periods.memory, self.forecaster, count)
            chosen = seeds.METHODS[method := max(valid, key=valid.__getitem__)](past, count)
        return pd.DataFrame(
            {"user": self.data.dataset.user_ids[chosen.users], "score": chosen.scores, "method": method}
        )

    def backtest(self, count: int) -> dict[str, Any]:
        return seeds.backtest_seeds(self.periods, self.forecaster, whole_number(count, "count"))
