"""A trained model's user vectors and attention weights, as tables with the users' ids."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from dmhant import nn
from dmhant.data.batches import Batch
from dmhant.models.base import Model
from dmhant.models.plus import DMHANTPlus
from dmhant.util.errors import RunError


def _network(model: Model, ids: np.ndarray) -> tuple[Model, np.ndarray]:
    """The part that has weights per user, and the ids of its users. On large data it has only some."""
    ids = ids[: model.context.n_users]
    if not isinstance(model, DMHANTPlus):
        return model, ids
    return model.network, ids if model.network_numbers is None else ids[model.network_numbers[:-1] >= 0]


def user_vectors(model: Model, ids: np.ndarray) -> dict[str, pd.DataFrame]:
    """The parameters and `graph_states` that have a row for each user, less any row for the end symbol."""
    network, ids = _network(model, ids)
    positions = {layer.weight for layer in network.modules() if isinstance(layer, nn.Positions)}
    tables: dict[str, Tensor] = {
        **{name: table for name, table in network.named_parameters() if table not in positions},
        **{f"graph_states.{number}": table for number, table in enumerate(network.states())},
    }
    sizes = (network.context.n_users, network.context.n_classes)
    found = {
        name: pd.DataFrame(table[: len(ids)].numpy(force=True), pd.Index(ids, name="user"), copy=True)
        for name, table in tables.items()
        if table.ndim == 2 and len(table) in sizes and table.shape[1] > 1
    }
    if not found:
        raise RunError(f"{model.settings.name} has no table with a vector for each user.")
    return found


def attention(model: Model, ids: np.ndarray, predict: Callable[[], Any]) -> pd.DataFrame:
    """The weights of each `nn.SelfAttention` layer while `predict` scores one prefix.

    Returns:
        `layer`, `head`, `position`, `user`, `source_position`, `source` and `weight`. Positions count the
        users whom the network reads: those it knows, within its window.
    """
    network, ids = _network(model, ids)
    layers = {name: layer for name, layer in network.named_modules() if isinstance(layer, nn.SelfAttention)}
    if not layers:
        raise RunError(f"{model.settings.name} has no dmhant.nn.SelfAttention layer to read.")
    tables, thread = [], threading.get_ident()

    def record(name: str, layer: nn.SelfAttention, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if threading.get_ident() == thread:  # Others may be predicting from the same model.
            batch = args[0] if args else kwargs["batch"]
            tables.append(_weight_table(name, layer.weights(*args, **kwargs), batch, ids))

    with ExitStack() as hooks:
        for name, layer in layers.items():
            hooks.enter_context(layer.register_forward_pre_hook(partial(record, name), with_kwargs=True))
        predict()
    if not tables:
        raise RunError(
            "No attention took part in this prediction: the network knows none of these users, or the model "
            "left its network out on validation data."
        )
    return pd.concat(tables, ignore_index=True)


def _weight_table(layer: str, weights: Tensor, batch: Batch, ids: np.ndarray) -> pd.DataFrame:
    grid, users = weights[0].float().numpy(force=True), ids[batch.cascades.users]
    head, position, source = np.nonzero(np.tril(np.ones_like(grid)))
    columns = {
        "layer": layer,
        "head": head,
        "position": position,
        "user": users[position],
        "source_position": source,
        "source": users[source],
        "weight": grid[head, position, source],
    }
    return pd.DataFrame(columns)
