import numpy as np
import pytest

from dmhant import ConfigError, DataError, load_dataset
from dmhant.data.prepared import Prepared


def simulated(**simulation):
    return load_dataset("simulated", simulation=simulation)


def test_size_clock_and_seed():
    data = simulated()
    assert (data.n_users, len(data.cascades), data.edges.shape[1]) == (1000, 1500, 8000)
    assert data.cascades.lengths.mean() == pytest.approx(16, rel=0.1)
    assert (data.settings.clock, data.settings.split, data.notes) == ("absolute", "start", ())
    assert data.fingerprint == simulated().fingerprint != simulated(seed=1).fingerprint


@pytest.mark.parametrize(
    "simulation",
    [
        {},
        {"users": 10, "cascades": 30},
        {"users": 50, "communities": 99, "skew": 50},
        {"mean_length": 2, "skew": 0},
    ],
)
def test_cascades_are_in_time_order_without_repeats(simulation):
    cascades = simulated(**simulation).cascades
    assert cascades.lengths.min() >= 2
    assert len(set(zip(cascades.owner, cascades.users, strict=True))) == len(cascades.users)
    assert (np.diff(cascades.times)[cascades.position[1:] > 0] > 0).all()


def test_without_a_graph_every_user_is_still_a_candidate():
    for data in (
        simulated(edges=0, cascades=9),
        load_dataset("simulated", edges="none", simulation={"cascades": 9}),
    ):
        assert (data.n_users, data.edges.shape) == (1000, (2, 0))
    assert load_dataset("simulated", users="cascades", simulation={"cascades": 9}).n_users < 1000


def test_the_prefix_tells_more_than_popularity():
    data = simulated()
    prepared = Prepared.of(data)
    parts = prepared.splits
    context, later = prepared.context, np.flatnonzero(parts.test.position > 0)
    targets, popular = parts.test.users[later], context.class_counts / (context.class_counts.max() + 1)
    followers = context.follows.T.toarray()[parts.test.users[later - 1]] + popular

    def hits(scores):
        return np.mean((scores > scores[np.arange(len(later)), targets, None]).sum(axis=1) < 10)

    assert hits(followers) > 3 * hits(np.tile(popular, (len(later), 1)))


def test_an_impossible_size_is_refused():
    with pytest.raises(ConfigError, match="simulation.edges.*less than or equal to 100000000"):
        simulated(edges=10**10)
    with pytest.raises(DataError, match="limit"):
        simulated(cascades=10**7, mean_length=100)
