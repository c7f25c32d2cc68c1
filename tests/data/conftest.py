import pytest

from dmhant.data.benchmarks import catalogue


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    """Keep every test from the real origins and from the user's cache."""
    monkeypatch.setenv("DMHANT_MIRROR", (tmp_path / "no-mirror").as_uri())
    monkeypatch.setattr(catalogue, "user_cache_path", lambda _: tmp_path / "cache")


@pytest.fixture
def write(tmp_path):
    def write(text, name="events.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    return write


@pytest.fixture(scope="session")
def users_of():
    """The user ids of each cascade of a data set, by the cascade's id."""
    return lambda data: {
        key: data.user_ids[data.cascades[m]].tolist() for m, key in enumerate(data.cascade_ids)
    }
