import numpy as np
import pandas as pd
import pytest

import zoo
from zoo.tables.calendar import future


def series(times, **more):
    return zoo.Data(pd.DataFrame({"when": times, "y": np.arange(len(times)) % 7, **more}), "y")


@pytest.mark.parametrize(
    "step", ["MS", "ME", "BMS", "BME", "QS", "QE", "YS", "YE", "W-SAT", "2W", "28D", "D", "B", "h", "bh", "15min"]
)
def test_dates_go_on_by_the_calendar_in_spite_of_gaps_and_order(step):
    dates = pd.date_range("2019-01-01", periods=130, freq=step)
    assert list(future(series(dates[:100].delete([5, 17])[::-1]), 30).when) == list(dates[100:])


def test_the_thirtieth_zones_and_plain_years():
    thirtieths = pd.to_datetime(["2023-10-30", "2023-11-30", "2023-12-30", "2024-01-30"])
    assert list(future(series(thirtieths), 2).when) == list(pd.to_datetime(["2024-02-29", "2024-03-30"]))
    hours = pd.date_range("2024-03-30", periods=60, freq="h", tz="Europe/Paris")
    assert list(future(series(hours[:20]), 40).when) == list(hours[20:])
    assert list(future(series([1990, 1995, 2000, 2010]), 2).when) == [2015, 2020]


def test_a_horizon_is_refused_where_it_would_have_to_guess():
    days = pd.date_range("2024-01-01", periods=20)
    with pytest.raises(ValueError, match="also needs 'price'"):
        future(series(days, price=np.arange(20.0) ** 2), 3)
    with pytest.raises(ValueError, match="no regular step"):
        future(series(days + pd.to_timedelta(np.random.default_rng(0).random(20), "D")), 3)
    with pytest.raises(ValueError, match="horizon must be"):
        future(series(days), 0)
