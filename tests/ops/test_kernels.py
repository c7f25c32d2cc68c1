"""Each kernel against its plain PyTorch statement."""

import numpy as np
import pytest
import torch
from torch.autograd.graph import saved_tensors_hooks

from dmhant import ops
from dmhant.data.batches import Prefixes, batch_of
from dmhant.data.cascades import Cascades
from dmhant.nn import output
from dmhant.ops import cross_entropy
from dmhant.ops.state_table import StateTable


def random_batch(lengths, users, device="cpu"):
    rng = np.random.default_rng(0)
    return batch_of(Cascades.of([rng.permutation(users)[:n] for n in lengths]), device=device)


def with_gradients(function, *inputs, backend="auto", precision="float32"):
    torch.manual_seed(1)
    inputs = [x.clone().requires_grad_() for x in inputs]
    with ops.use(backend, precision):
        out = function(*inputs)
    return out, *torch.autograd.grad(out.sin().sum() if out.ndim else out * 0.5, inputs)


def assert_agrees(function, *inputs, tolerance=1e-4):
    plain = with_gradients(function, *inputs, backend="torch")
    torch.testing.assert_close(with_gradients(function, *inputs), plain, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize(("heads", "width"), [(8, 8), (1, 3), (2, 64)])
def test_attention(heads, width):
    batch = random_batch([2, 17, 18, 3, 70], 100)
    assert_agrees(lambda qkv: ops.causal_attention(qkv, batch), 2 * torch.randn(105, 3, heads, width))


def test_attention_at_some_rows():
    batch, rows = random_batch([4, 30, 3, 40, 2], 100), torch.tensor([2, 10, 31, 60])
    assert_agrees(lambda qkv: ops.causal_attention(qkv, batch, rows), torch.randn(74, 3, 2, 4))


@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_attention_sees_only_its_own_cascade_up_to_itself(backend, device):
    batch = random_batch([70, 2, 17, 18, 3, 2, 10], 100, device)
    visible = (batch.cascade[:, None] == batch.cascade).tril()

    def by_one_mask(qkv):
        q, k, v = qkv.permute(1, 2, 0, 3)
        return ((q @ k.mT / 2).masked_fill(~visible, -torch.inf).softmax(2) @ v).transpose(0, 1)

    qkv = torch.randn(115, 3, 2, 4, device=device)
    found = with_gradients(lambda qkv: ops.causal_attention(qkv, batch), qkv, backend=backend)
    torch.testing.assert_close(found, with_gradients(by_one_mask, qkv), atol=1e-4, rtol=1e-4)


def test_plain_attention_does_not_pad_short_cascades_to_a_long_one():
    batch = random_batch([500] + [3] * 300, 500)
    qkv, sizes = torch.randn(len(batch.users), 3, 2, 4, requires_grad=True), []
    with ops.use("torch"), saved_tensors_hooks(lambda x: sizes.append(x.numel()), lambda _: None):
        ops.causal_attention(qkv, batch)
    assert max(sizes) <= 2 * qkv.numel()


@pytest.mark.parametrize("backend", ["numba", "torch"])
@pytest.mark.parametrize("users", [75, 128])
def test_cross_entropy_in_several_chunks_is_that_of_all_logits(users, backend, monkeypatch):
    monkeypatch.setattr(cross_entropy, "CHUNK_BYTES", 1)
    batch = random_batch([70, 2, 60, 33, 70, 50], users)
    inputs = torch.randn(len(batch.rows), 12), torch.randn(users, 12), 5 * torch.randn(users)

    def whole(*x):
        logits = batch.prefixes.mask(torch.nn.functional.linear(*x))
        return torch.nn.functional.cross_entropy(logits, batch.targets, reduction="sum")

    found = with_gradients(
        lambda *x: ops.linear_cross_entropy(*x, batch.targets, batch.prefixes), *inputs, backend=backend
    )
    torch.testing.assert_close(found, with_gradients(whole, *inputs), atol=1e-4, rtol=1e-4)


def test_cross_entropy_passes_over_prefix_users_who_have_no_class():
    users, targets = torch.tensor([-1, 2, 10**9, -40]), torch.tensor([1, 3])
    prefixes = Prefixes(users, torch.tensor([0, 0]), torch.tensor([2, 4]), 4)
    inputs = torch.randn(2, 4), torch.randn(20, 4), torch.randn(20)
    assert_agrees(lambda *x: ops.linear_cross_entropy(*x, targets, prefixes), *inputs)


def test_bfloat16_products_stay_close(device):
    batch = random_batch([40, 30], 300, device)
    inputs = [x.to(device) for x in (torch.randn(68, 16), torch.randn(300, 16) / 4, torch.randn(300))]
    exact, reduced = (
        with_gradients(
            lambda *x: ops.linear_cross_entropy(*x, batch.targets, batch.prefixes), *inputs, precision=p
        )
        for p in ("float32", "bfloat16")
    )
    for a, b in zip(exact, reduced, strict=True):
        assert 0 < (a - b).norm() < 0.01 * a.norm()


def test_a_nan_weight_gives_a_nan_loss():
    batch = random_batch([3], 50)
    weight = torch.randn(50, 4)
    weight[sorted(set(range(50)) - {*batch.users.tolist(), *batch.targets.tolist()})[0]] = torch.nan
    loss = ops.linear_cross_entropy(torch.randn(2, 4), weight, torch.zeros(50), batch.targets, batch.prefixes)
    assert loss.isnan()


def test_state_table_gradients_equal_those_of_concatenation():
    index = torch.tensor([2, 0, 2])

    def with_table(x):
        table = StateTable(x, 9)
        table.append(table.read(index) ** 2)
        table.append(table.read(index + 3).sin())
        return table.table()

    x = torch.randn(3, 4)
    plain = with_gradients(lambda x: torch.cat([x, x[index] ** 2, (x[index] ** 2)[index].sin()]), x)
    torch.testing.assert_close(with_gradients(with_table, x), plain)


def test_dropout_zeroes_its_share_and_rescales_the_rest():
    out = ops.dropout(torch.ones(40, 50, 50), 0.2)
    assert out.unique().tolist() == [0, 1.25]
    assert out.mean() == pytest.approx(1, abs=0.01)


def test_counting_ranks():
    batch = random_batch([9, 2, 20], 40)
    scores = torch.randint(4, (28, 41)).float()
    scores[scores == 3] = torch.nan
    counts = ops.count_ranks(scores, torch.ones(28), torch.arange(13, 41), batch.prefixes)
    with ops.use("torch"):
        assert torch.equal(
            counts, ops.count_ranks(scores, torch.ones(28), torch.arange(13, 41), batch.prefixes)
        )


def test_logits_made_in_tiles_equal_the_plain_product(monkeypatch):
    layer, hidden = output.Output(8, np.arange(5000)), torch.randn(300, 8)
    plain = layer(hidden)
    monkeypatch.setattr(output, "TILED_FROM", 100)
    monkeypatch.setattr(output, "BLOCK", 1)
    with torch.no_grad():
        # Memory that is still read must not be reused.
        views = [block[:, 1:] for block in layer.in_blocks(hidden)]
        torch.testing.assert_close(torch.cat(views), plain[:, 1:])
        torch.testing.assert_close(torch.cat([block.clone() for block in layer.in_blocks(hidden)]), plain)
