import sys

import numpy as np
import pytest
import torch
from scipy import sparse

from dmhant import ops


def random_graph(targets=23, sources=41):
    matrix = sparse.random_array((targets, sources), density=0.2, rng=0).tolil()
    matrix[3] = 0  # a target without edges
    matrix[5] = 1  # a hub with more edges than a Triton block
    return ops.Graph(matrix)


def value_and_gradients(backend, graph, x, weight, rate):
    x, weight = x.clone().requires_grad_(), weight.clone().requires_grad_()
    with ops.use(backend):
        out = ops.aggregate(graph, x, weight, rate, seed=2**31 - 5)
    return out, *torch.autograd.grad(out.sin().sum(), (x, weight))


def test_without_a_mask_it_is_the_matrix_product():
    matrix = sparse.random_array((7, 9), density=0.4, rng=1)
    x = torch.randn(9, 5)
    assert np.allclose(ops.aggregate(ops.Graph(matrix), x), matrix @ x.numpy(), atol=1e-6)


@pytest.mark.parametrize("backend", ["numba", "dgl", "triton"])
@pytest.mark.parametrize("rate", [0.0, 0.3, 0.8])
@pytest.mark.parametrize("width", [5, 64, 72])
def test_back_ends_agree_under_one_mask(backend, rate, width, device):
    if backend != "numba":
        pytest.importorskip(backend)
    if (backend, device.type) == ("dgl", "cuda") or (backend, device.type, torch.cuda.is_available()) == (
        "triton", "cpu", True,
    ):  # fmt: skip
        pytest.skip("this build does not run on this device")
    graph = random_graph()
    x, weight = torch.randn(graph.n_sources, width), torch.rand(len(graph.source))
    expected = value_and_gradients("torch", graph, x, weight, rate)
    found = value_and_gradients(backend, graph.to(device), x.to(device), weight.to(device), rate)
    torch.testing.assert_close(found, expected, atol=5e-4, rtol=1e-4, check_device=False)


@pytest.mark.parametrize("rate", [0.0, 0.3])
def test_the_plain_statement_in_chunks_is_the_sum_of_all_masked_messages(rate, monkeypatch):
    monkeypatch.setattr(sys.modules["dmhant.ops.aggregate"], "CHUNK", 7 * 5)
    graph = random_graph()
    x = torch.randn(graph.n_sources, 5, requires_grad=True)
    weight = torch.rand(len(graph.source), requires_grad=True)
    mask = ops.keep_mask(len(weight), 5, rate, 2**31 - 5, x.device)
    messages = x[graph.source] * weight[:, None] * mask / (1 - rate)
    out = torch.zeros(graph.n_targets, 5).index_add(0, graph.target, messages)
    expected = out, *torch.autograd.grad(out.sin().sum(), (x, weight))
    found = value_and_gradients("torch", graph, x, weight, rate)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_gradcheck():
    graph = random_graph(6, 7)
    x = torch.randn(7, 3, dtype=torch.float64, requires_grad=True)
    weight = torch.rand(len(graph.source), dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x, w: ops.aggregate(graph, x, w, 0.4, seed=1), (x, weight))


def drawn_mask(rate, rows=20_000):
    """The mask itself, read off a graph with one edge per target."""
    return (ops.aggregate(ops.Graph(sparse.eye_array(rows)), torch.ones(rows, 64), rate=rate) > 0).numpy()


@pytest.mark.parametrize("rate", [0.05, 0.3, 0.9])
def test_the_mask_has_the_right_rate(rate):
    mask = drawn_mask(rate)
    deviation = np.sqrt(rate * (1 - rate))
    assert abs(1 - mask.mean() - rate) < 4 * deviation / np.sqrt(mask.size)
    assert np.abs(1 - mask.mean(0) - rate).max() < 5 * deviation / np.sqrt(len(mask))


def test_the_mask_is_independent_across_elements_and_calls():
    mask, later = drawn_mask(0.3), drawn_mask(0.3)
    columns = np.corrcoef(np.hstack([mask, np.roll(mask, 1, axis=0), later]).T)
    assert np.abs(columns - np.eye(192)).max() < 5.5 / np.sqrt(len(mask))
    assert mask.sum(1).var() == pytest.approx(64 * 0.3 * 0.7, rel=0.05)


def test_messages_from_one_source_have_their_own_masks():
    out = ops.aggregate(ops.Graph(np.ones((500, 1))), torch.ones(1, 64), rate=0.5)
    assert len(out.unique(dim=0)) == 500
    assert out.unique().tolist() == [0, 2]


def test_a_misfit_input_is_refused():
    with pytest.raises(ValueError, match="does not fit"):
        ops.aggregate(random_graph(), torch.ones(3, 4))


def test_edge_softmax_runs_over_each_target():
    graph = ops.Graph(np.array([[1, 1, 0], [0, 0, 0], [0, 0, 1]]))
    weights = ops.edge_softmax(graph, torch.tensor([500.0, 500 + np.log(3), -900], dtype=torch.float64))
    assert weights.tolist() == pytest.approx([0.25, 0.75, 1])
