from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from dmhant import DataError
from dmhant.data.read.sources import read_cascades
from dmhant.data.read.times import parse_times
from dmhant.data.settings import DataSettings

MOMENT = datetime(2024, 1, 31, 18, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    "value",
    [
        "2024-01-31T18:30:00Z",
        "2024-01-31 18:30",
        " 2024-01-31T19:30:00+01:00 ",
        "2024-01-31 18:30:00 UTC",
        "2024/1/31 18:30",
        "20240131T183000Z",
        "31/01/2024 18:30",
        "31.01.24 18:30:00",
        "1/31/24 6:30 PM",
        "31-Jan-2024 18:30",
        "January 31st, 2024 6:30 pm",
        "Wed Jan 31 18:30:00 +0000 2024",
        "Wed, 31 Jan 2024 18:30:00 GMT",
        "Wed Jan 31 2024 19:30:00 GMT+0100 (Central European Standard Time)",
        "1706725800",
        "1.7067258e+9",
        "1,706,725,800",
        "1.706.725.800,0",
        "1 706 725 800",
        MOMENT,
        MOMENT.replace(tzinfo=None),
        pd.Timestamp(MOMENT).tz_convert("Asia/Tokyo"),
        np.datetime64("2024-01-31T18:30"),
    ],
)
def test_spellings_of_one_moment(value):
    assert parse_times([value]).times.tolist() == [MOMENT.timestamp()]


@pytest.mark.parametrize(
    ("values", "times"),
    [
        (["1970-01-01T02:00+01:00", "1970-01-01 02:00", "Jan 2, 1970"], [3600, 7200, 86400]),
        (["02/01/1970", "13/01/1970"], [86400, 12 * 86400]),
        (["01/02/1970", "01/13/1970"], [86400, 12 * 86400]),
        ([date(1970, 1, 2), datetime(1970, 1, 2, 1)], [86400, 90000]),
        (["1,5", "1,234"], [1.5, 1.234]),
        ([timedelta(minutes=1)], [60]),
        ([None, "", "NA", 3, "-2.5"], [np.nan, np.nan, np.nan, 3, -2.5]),
        ([None, "31.1.1970"], [np.nan, 30 * 86400]),
        ([], []),
    ],
)
def test_columns(values, times):
    np.testing.assert_array_equal(parse_times(values).times, times)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["01/01/2024", "01/02/2024"], "Time 2.*ambiguous.*year first"),
        (["24/01/31"], "day or the year"),
        (["13/01/2024", "01/13/2024"], "Time 2.*order of day and month"),
        (["2024-01-01", "2024-13-01"], "Time 2"),
        (["2024-01-01", "2024-02-30"], "Time 2.*valid date"),
        (["2024-01-31 18:30 CST"], "CST. names a zone"),
        (["999", "1,234"], "Time 2.*ambiguous"),
        (["1", "2", "soon"], "Time 3.*not a number"),
        (["1", "2024-01-01"], "Time 2"),
        (["2024-01-01", "17"], "Time 2"),
        (["18:30"], "whole date"),
        (["May 2024"], "whole"),
        (["May 2024 18:30"], "whole"),
        (["Jan 31 18:30"], "whole"),
        (["now"], "whole date"),
        ([1, float("inf")], "Time 2.*not finite"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_refused(values, message):
    with pytest.raises(DataError, match=message):
        parse_times(values)


@pytest.mark.parametrize(
    "stamp",
    [
        lambda n: 1_700_000_000_000_000_000 + n,
        lambda n: f"170000000000000000{n}",
        lambda n: f"1700000000.00000000{n}",
        lambda n: f"2024-01-31T18:30:00.00000000{n}Z",
        lambda n: pd.Timestamp(MOMENT) + pd.Timedelta(n, "ns"),
        lambda n: n - 2.5,
    ],
)
def test_order_follows_the_exact_stamps(stamp):
    raw = read_cascades([[(user, stamp(n)) for user, n in zip("cab", (3, 1, 2), strict=True)]])
    assert raw.users.tolist() == ["a", "b", "c"]


def log_of(times):
    return "cascade,user,time\n" + "".join(f"c{n // 4},u{n % 4},{time}\n" for n, time in enumerate(times))


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([(1_700_000_000 + n) * (1000 if n % 3 == 1 else 1) for n in range(20)], "line 3.*millisec.*6 more"),
        ([0 if n == 6 else 1_700_000_000 + n for n in range(20)], "line 8: the time 0.*Correct or remove it"),
        ([1_700_000_000 if n == 6 else 45_000 + n for n in range(12)], "line 8.*seconds since.*serial"),
    ],
)
def test_times_on_two_scales_are_refused(write, times, message):
    with pytest.raises(DataError, match=message):
        read_cascades(write(log_of(times)))


@pytest.mark.parametrize(
    "times",
    [
        [0, 1_700_000_001, 1_700_000_002, 1_700_000_003] * 5,
        ["", 1_700_000_001, 1_700_000_002, 1_700_000_003] * 5,
        [0, 60, 30_000, 40_000] * 5,
    ],
)
def test_roots_and_short_waits_are_no_outliers(write, times):
    assert len(read_cascades(write(log_of(times))).times) == 20


def test_each_kept_event_knows_its_line(write):
    raw = read_cascades(write("cascade,user,time\nx,b,2\n\nx,b,3\nx,a,1\n"))
    assert [raw.where(event).rpartition("events.csv, ")[2] for event in (0, 1)] == ["line 5", "line 2"]


@pytest.mark.parametrize("zone", ["CET", "PST", "CST", "EST", "MET", "IST", "CEST"])
@pytest.mark.parametrize(
    "form", ["2024-01-31 18:30:00 {}", "Wed Jan 31 18:30:00 {} 2024", "31 Jan 2024 18:30 {}"]
)
def test_a_zones_name_is_never_read_as_utc(zone, form):
    for values in ([form.format(zone)], [form.format("UTC"), form.format(zone)]):
        with pytest.raises(DataError, match=f"Time {len(values)}.*{zone}.*names a zone"):
            parse_times(values)


def test_a_stated_format_comes_first_and_other_times_are_still_read():
    settings = DataSettings(time_format="%Y%m%d")
    for values in (["19700102"], [19700102], ["1970-01-02"], [date(1970, 1, 2)]):
        assert parse_times(values, settings).times.tolist() == [86_400]
    with pytest.raises(DataError, match="data.time_format=%Q cannot be used"):
        parse_times(["1"], DataSettings(time_format="%Q"))
