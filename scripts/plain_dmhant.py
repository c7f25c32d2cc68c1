"""DMHANT written straight from its equations: DGL messages, whole tables, padded batches.

It is the oracle of the tests and the baseline of the benchmark, so it shares no computation with the package.
It reads a `dmhant.models.dmhant.DMHANT`'s weights by name, and supports that model's default structure.
"""

import os

import numpy as np
import torch
from torch import nn
from torch.nn import functional

os.environ.setdefault("DGLBACKEND", "pytorch")


def passed(source, target, n_targets, x, weight, rate):
    """Eq. 9 and 12: write out the message matrix, drop its elements, and add it up at the targets."""
    if not x.is_cpu:  # DGL's builds on PyPI have no CUDA.
        messages = functional.dropout(x[source] * weight[:, None], rate)
        return x.new_zeros(n_targets, x.shape[1]).index_add(0, target, messages)
    import dgl

    graph = dgl.heterograph({("s", "to", "t"): (source, target)}, {"s": len(x), "t": n_targets})
    graph.srcdata["x"], graph.edata["w"] = x, weight[:, None]
    graph.update_all(
        lambda edges: {"m": functional.dropout(edges.src["x"] * edges.data["w"], rate)},
        dgl.function.sum("m", "sum"),
    )
    return graph.dstdata["sum"]


class PlainDMHANT(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.settings, self.context = model.settings, model.context
        self.weights = nn.ParameterDict(
            {name.replace(".", "/"): weight.detach().clone() for name, weight in model.named_parameters()}
        )
        self.device = model.embedding.device
        n_users, cascades = self.context.n_users, self.context.cascades
        pairs = {(a, b) for a, b in self.context.edges.T.tolist()}
        pairs = sorted(pairs | {(b, a) for a, b in pairs} | {(u, u) for u in range(n_users)})
        self.source, self.target = torch.tensor(pairs, device=self.device).T.contiguous()

        self.timed = self.context.clock != "none"
        moments = np.sort(cascades.times[~np.isnan(cascades.times)] if self.timed else cascades.position)
        count = self.settings.slices
        self.ends = sorted({moments[(len(moments) - 1) * t // count] for t in range(1, count + 1)})
        memberships = [[] for _ in self.ends]
        for m in range(len(cascades)):
            for i, user in enumerate(cascades[m]):
                time = cascades.times[cascades.offsets[m] + i]
                if not (self.timed and np.isnan(time)):
                    memberships[self.slice_of(time, i)].append((user, m, cascades[m][0]))
        self.slices = [torch.tensor(rows, device=self.device).T.contiguous() for rows in memberships]

    def __getitem__(self, name):
        return self.weights[name.replace(".", "/")]

    def slice_of(self, time, position):
        moment = time if self.timed else position
        return min(sum(end < moment for end in self.ends), len(self.ends) - 1)

    def drop(self, x):
        return functional.dropout(x, self.settings.dropout, self.training)

    def gate(self, name, a, b, activation):
        """Eq. 5 to 8, 19 and 20."""
        scores = [
            activation(x @ self[f"{name}.transform.weight"].T) @ self[f"{name}.query.weight"].T
            for x in (a, b)
        ]
        g = torch.stack(scores).softmax(0)
        return g[0] * a + g[1] * b

    def user_states(self):
        """X_F, and X_D before each slice."""
        n_users, n_cascades = self.context.n_users, len(self.context.cascades)
        rate = self.settings.drop_rate * self.training
        x = self["embedding"]
        degree = torch.bincount(self.target).to(x.dtype)
        for layer in range(self.settings.gcn_layers):  # Eq. 1
            norm = (degree[self.source] * degree[self.target]) ** -0.5
            x = (
                passed(self.source, self.target, n_users, x, norm, rate)
                @ self[f"gcn.layers.{layer}.weight"].T
            ).relu()
        static, width = x, x.shape[1]
        states = [functional.layer_norm(self["embedding"], [width])]
        names = "to_edge", "to_node", "attend", "score"
        w1, w2, a1, a2 = (self[f"hant.layers.0.{name}.weight"] for name in names)
        for user, cascade, root in self.slices[:-1]:
            x = states[-1]
            projected, normalised = x @ w1.T, functional.layer_norm(x, [width]) @ w1.T
            pairs = torch.cat([normalised[user], normalised[root]], 1)
            logits = functional.leaky_relu((pairs @ torch.cat(a1.chunk(2), 1).T).tanh() @ a2[0], 0.2)
            alpha = (
                logits.exp() / x.new_zeros(n_cascades).index_add(0, cascade, logits.exp())[cascade]
            )  # Eq. 3
            hyperedges = passed(user, cascade, n_cascades, projected, alpha, rate).relu()  # Eq. 2
            joined = torch.bincount(user, minlength=n_users).to(x.dtype)
            new = passed(cascade, user, n_users, hyperedges @ w2.T, 1 / joined[user], rate).relu()  # Eq. 4
            states.append(torch.where(joined[:, None] > 0, self.gate("hant.gate", new, x, torch.relu), x))
        return static, torch.stack(states)

    def attend(self, name, x):
        """Eq. 13 to 18."""
        (size, length, width), heads = x.shape, self.settings.heads
        q, k, v = (x @ self[f"{name}.qkv.weight"].T).view(size, length, 3, heads, -1).permute(2, 0, 3, 1, 4)
        later = torch.full((length, length), -torch.inf, device=x.device).triu(1)
        mixed = (q @ k.mT / (width / heads) ** 0.5 + later).softmax(-1) @ v

        def norm(number, y):
            return functional.layer_norm(
                y, [width], *(self[f"{name}.norms.{number}.{p}"] for p in ("weight", "bias"))
            )

        def dense(number, y):
            return y @ self[f"{name}.feed.{number}.weight"].T + self[f"{name}.feed.{number}.bias"]

        x = norm(0, x + self.drop(mixed.transpose(1, 2).flatten(2) @ self[f"{name}.merge.weight"].T))
        return norm(1, x + self.drop(dense(2, dense(0, x).relu())))

    def padded(self, cascades):
        """(B, max_length) symbols and slices; the padding symbol is −1."""
        context = self.context
        symbols = torch.full((len(cascades), context.max_length), -1)
        slices = torch.zeros_like(symbols)
        for m in range(len(cascades)):
            users, times = (
                list(cascades[m]),
                list(cascades.times[cascades.offsets[m] : cascades.offsets[m + 1]]),
            )
            extra = ([users[-1]] * context.repeat_last + [context.n_users]) * context.end_symbol
            events = list(zip(users + extra, times + times[-1:] * len(extra), strict=True))[
                : context.max_length
            ]
            symbols[m, : len(events)] = torch.tensor([user for user, _ in events])
            slices[m, : len(events)] = torch.tensor(
                [self.slice_of(time, i) for i, (_, time) in enumerate(events)]
            )
        return symbols.to(self.device), slices.to(self.device)

    def forward(self, cascades):
        """(B, max_length − 1, C) masked logits, and the targets, with −1 where there is no loss."""
        symbols, slices = self.padded(cascades)
        users, slices = symbols[:, :-1].clamp(0, self.context.n_users - 1), slices[:, :-1]
        static, dynamic = self.user_states()
        place = self["positions.weight"][:-1] + self["periods"][slices * (self.context.clock == "absolute")]
        friends, hypergraphs = (
            self.attend(f"attention.{number}", functional.layer_norm(self.drop(x), x.shape[-1:]) + place)
            for number, x in enumerate([static[users], dynamic[slices, users]])
        )
        w_p, slice_biases = self["output.weight"].tensor_split([self.settings.width], dim=1)
        logits = self.drop(self.gate("fusion", friends, hypergraphs, torch.tanh)) @ w_p.T
        logits = logits + self["output.bias"][:, 0]  # Eq. 21
        if self.context.clock == "absolute":
            logits = logits + slice_biases.T[slices]
        prefixes = torch.where(
            torch.ones(users.shape[1:] * 2, device=self.device).tril() > 0, users[:, None], users[:, :1, None]
        )
        targets = symbols[:, 1:].masked_fill(symbols[:, 1:] == symbols[:, :-1], -1)
        return logits.scatter(2, prefixes, -torch.inf), targets

    def loss(self, cascades):
        """Eq. 22, as a mean."""
        logits, targets = self(cascades)
        return functional.cross_entropy(logits.flatten(0, 1), targets.flatten(), ignore_index=-1)
