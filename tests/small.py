"""Small settings that train in a moment."""

import dmhant

DATA = {
    "data.path": "simulated",
    "data.simulation.users": 150,
    "data.simulation.cascades": 120,
    "data.simulation.mean_length": 7,
    "data.simulation.edges": 500,
    "data.simulation.communities": 5,
}
ARGUMENTS = [f"{key}={value}" for key, value in DATA.items()] + ["device=cpu"]


def fit(*overrides, **options):
    return dmhant.fit(
        overrides=[*ARGUMENTS, "train.epochs=2", *overrides], verbose=False, **{"model": "dmhant"} | options
    )


def without_times(history):
    return [{key: value for key, value in record.items() if key != "train_seconds"} for record in history]


def events(names=None, **simulation):
    """Simulated events as a DataFrame, and the friendships as pairs."""
    import pandas as pd

    shape = {key.rpartition(".")[2]: value for key, value in DATA.items() if "simulation" in key}
    dataset = dmhant.load_dataset("simulated", simulation=shape | simulation, users="cascades")
    ids, cascades = dataset.user_ids.copy(), dataset.cascades
    ids[: len(names or [])] = names or []
    table = {
        "cascade": [f"c{m}" for m in cascades.owner],
        "user": ids[cascades.users],
        "time": cascades.times,
    }
    return pd.DataFrame(table), ids[dataset.edges].T.tolist()
