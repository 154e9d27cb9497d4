"""Work done in pieces, and wrong indices and orders, get their own line and not the next one's."""

import importlib.util
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from study.check.ports.advise import recognise
from study.check.ports.compare import compare
from study.check.ports.verdict import Cause
from tests.check.ports.helpers import import_nnx, marks, normal, passing, plain, the_difference

torch.manual_seed(0)
X, W = normal(6, 8), nn.Parameter(torch.randn(10, 8))
LABELS = np.array([-100, -100, 1, 2, 3, 4])


def shown(location):
    """The comments on all the lines that are shown."""
    assert len(location.places) <= 5
    return [place.code.partition("# ")[2] for place in location.places]


def whole_loss(h, y):
    return F.cross_entropy(h @ W.T, y)


def test_a_chunked_loss_gets_the_line_of_its_mean():
    def chunked(h, y):
        total = 0
        for a, b in zip(h.split(3), y.split(3), strict=True):
            total = total + F.cross_entropy(a @ W.T, b, reduction="sum")
        return total / len(y)  # mean

    found = the_difference(whole_loss, chunked, X, LABELS)
    assert (shown(found.second), found.second.advice) == (["mean"], "4 in place of 6")


def test_a_gradient_that_is_worked_out_in_advance_gets_its_line_and_its_weight():
    class Fused(torch.autograd.Function):
        @staticmethod
        def forward(context, h, weight, y):
            by_h = []
            for a, b in zip(h.split(2), y.split(2), strict=True):
                slope = ((a @ weight.T).softmax(-1) - F.one_hot(b, 10)) / len(y)
                by_h.append(slope @ weight)
                by_weight = slope.T @ a  # overwrites
            context.save_for_backward(torch.cat(by_h), by_weight)
            return F.cross_entropy(h @ weight.T, y)

        @staticmethod
        def backward(context, outer):
            return *(outer * each for each in context.saved_tensors), None

    found = the_difference(whole_loss, lambda h, y: Fused.apply(h, W, y), X, np.arange(6))
    assert (marks(found)[1], found.gradients) == ("overwrites", ("`W`",))


def test_a_cache_gets_the_line_of_its_mask():
    q, k, v = (nn.Linear(8, 8) for _ in "qkv")

    def cached(x, is_causal):
        keys, values, rows = [], [], []
        for h in x.split(1, 1):
            keys.append(k(h))
            values.append(v(h))
            past = torch.cat(keys, 1), torch.cat(values, 1)
            rows.append(F.scaled_dot_product_attention(q(h), *past, is_causal=is_causal))  # mask
        return torch.cat(rows, 1)

    def full(x):
        return F.scaled_dot_product_attention(q(x), k(x), v(x), is_causal=True)

    passing(full, partial(cached, is_causal=False), X[None])
    found = the_difference(full, partial(cached, is_causal=True), X[None])
    assert marks(found)[1] == "mask" and found.entries[0].at == (0, 1, 0)


def test_a_mask_that_hides_other_entries_is_named_with_both_counts():
    def attention(x, diagonal):
        future = torch.ones(6, 6).triu(diagonal).bool()  # mask
        scores = (x @ x.T / 8).masked_fill(future, -torch.inf)
        return scores.softmax(-1) @ x

    verdict = compare(partial(attention, diagonal=1), partial(attention, diagonal=2), X)
    (found,) = verdict.differences
    assert (found.first.masked, found.second.masked, marks(found)[1]) == (15, 10, "mask")
    assert "They mask other entries" in str(verdict)


def test_outputs_in_another_order_get_the_line_that_ordered_them():
    def by_length(x):
        order = x.norm(dim=1).argsort()
        rows = x[order].tanh()
        back = order  # not inverted
        restored = rows[back]  # restore
        return restored.reshape(3, 2, 8)

    found = the_difference(lambda x: x.tanh().reshape(3, 2, 8), by_length, torch.tensor(X))
    assert found.cause is Cause.OUTPUT_ORDER and "restore" in shown(found.second)


def test_a_constant_that_a_library_works_out_gets_no_advice():
    def port(x):
        return jax.nn.dot_product_attention(x, x, x)

    def original(x):
        x = x.transpose(0, 1)
        return ((x @ x.mT / 3).softmax(-1) @ x).transpose(0, 1)

    found = the_difference(original, port, normal(6, 2, 8))
    assert found.cause is Cause.CONSTANT and found.second.advice == ""


def test_a_tile_for_a_repeat():
    def first(q, k):
        return F.scaled_dot_product_attention(q[None], k[None], k[None], enable_gqa=True)[0]

    def second(q, k):
        k = jnp.tile(k, (3, 1, 1))  # tile
        scores = jnp.einsum("nth,nsh->nts", q, k) / 2
        return jax.nn.softmax(scores) @ k

    assert marks(the_difference(first, second, normal(6, 5, 4), normal(2, 5, 4)))[1] == "tile"


TABLE = nn.Embedding(11, 8)
COPY = jnp.array(plain(TABLE.weight))


def test_an_index_with_the_wrong_sign():
    def first(s):
        i = torch.arange(6)
        return (s + TABLE(i[None, :] - i[:, None] + 5)).tanh()

    def second(s):
        i = jnp.arange(6)
        relative = i[:, None] - i[None, :]  # index
        bias = COPY[relative + 5]
        return jnp.tanh(s + bias)

    assert marks(the_difference(first, second, normal(6, 6, 8)))[1] == "index"


def test_another_default_index_blames_no_weight():
    table = nn.Embedding(2, 8)
    copy = jnp.array(plain(table.weight))

    def second(x):
        kind = jnp.ones(len(x), int)  # index
        return jnp.tanh(x + copy[kind])

    found = the_difference(lambda x: (x + table(torch.zeros(6).long())).tanh(), second, X)
    assert (found.cause, found.second.advice, marks(found)[1]) == (Cause.OPERATION, "", "index")


def test_an_offset_that_no_step_shows_is_among_the_lines():
    def second(x):
        start = 1  # offset
        positions = TABLE.weight[start : start + 6]
        return (x + positions).tanh()

    found = the_difference(lambda x: (x + TABLE.weight[:6]).tanh(), second, X)
    assert "offset" in shown(found.second)


def test_swapped_weights_are_named_with_the_line_that_loads_them():
    norms = nn.Sequential(nn.LayerNorm(8), nn.Tanh(), nn.LayerNorm(8))
    for weight in norms.parameters():
        weight.data.normal_()
    arrays = [jnp.array(plain(weight)) for weight in norms.parameters()]
    inner, outer = arrays[2:], arrays[:2]  # load

    def norm(x, weights):
        return jax.nn.standardize(x, epsilon=1e-5) * weights[0] + weights[1]

    def port(x):
        h = jnp.tanh(norm(x, inner))
        return norm(h, outer)

    found = the_difference(norms, port, X)
    assert (found.cause, len(found.second.weights)) == (Cause.SWAPPED_WEIGHTS, 4)
    assert "load" in shown(found.second)


def test_one_slip_in_loading_every_weight_is_one_difference():
    model = nn.Sequential(*(nn.Linear(8, 8, bias=False) for _ in range(3)))
    a, b, c = (jnp.array(plain(weight)) for weight in model.parameters())

    def port(x):
        x = x @ a
        x = x @ b
        return x @ c

    found = the_difference(model, port, X)
    assert (found.cause, found.times, len(found.first.weights)) == (Cause.TRANSPOSED, 3, 3)


def test_a_difference_says_what_each_does_and_where_they_last_agreed():
    linear = nn.Linear(8, 8)
    found = the_difference(*(nn.Sequential(linear, act) for act in (nn.Tanh(), nn.Sigmoid())), X)
    assert (found.first.operation, found.second.operation) == ("tanh", "sigmoid")
    assert (found.first.agreed, found.first.shape) == ("0", (6, 8))
    expected = linear(torch.tensor(X))[0, 0].tanh().item()
    assert found.entries[0].first == pytest.approx(expected, abs=1e-6)


def test_the_users_line_comes_before_a_librarys(tmp_path):
    (path := tmp_path / "site-packages" / "layers.py").parent.mkdir()
    path.write_text("def activate(x):\n    return x.sin()  # library\n")
    spec = importlib.util.spec_from_file_location("layers", path)
    spec.loader.exec_module(layers := importlib.util.module_from_spec(spec))

    def port(x):
        return layers.activate(x)  # own

    assert shown(the_difference(torch.tanh, port, torch.tensor(X)).second)[:2] == ["own", "library"]


def test_a_batch_norm_that_was_left_training():
    nnx = import_nnx()
    layer, port = nn.BatchNorm1d(8).eval(), nnx.BatchNorm(8, rngs=nnx.Rngs(0))
    found = the_difference(layer, port, X)
    assert (found.known, found.second.does) == (recognise.TRAINING, "is in training mode")
    passing(layer, partial(port, **eval(f"dict({found.second.advice})")), X)


def trained(weights, x):
    w, b = (weights[k].detach().clone().requires_grad_() for k in "wb")
    groups = [{"params": [w], "weight_decay": 0.1}, {"params": [b], "weight_decay": 0}]
    optimiser = torch.optim.AdamW(groups, 0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 6)
    for _ in range(3):
        optimiser.zero_grad()
        ((x @ w + b) ** 2).mean().backward()
        optimiser.step()
        schedule.step()
    return {"w": w.detach(), "b": b.detach()}


def ported_training(weights, x, is_masked=True, steps=6):
    mask = {"w": True, "b": False} if is_masked else None
    rate = optax.cosine_decay_schedule(0.01, steps)  # schedule
    optimiser = optax.adamw(rate, weight_decay=0.1, mask=mask)  # optimiser
    state = optimiser.init(weights)
    for _ in range(3):
        gradients = jax.grad(lambda p: ((x @ p["w"] + p["b"]) ** 2).mean())(weights)
        updates, state = optimiser.update(gradients, state, weights)
        weights = optax.apply_updates(weights, updates)
    return weights


@pytest.mark.parametrize(
    ("slip", "which", "line"),
    [
        ({"is_masked": False}, recognise.DECAYED, "optimiser"),
        ({"steps": 4}, recognise.RATE, "schedule"),
    ],
)
def test_an_optimiser_gets_its_cause_and_no_advice_that_would_still_fail(slip, which, line):
    weights = {"w": normal(8, 3), "b": normal(3)}
    found = the_difference(trained, partial(ported_training, **slip), weights, X)
    assert (found.known, found.second.advice) == (which, "") and line in shown(found.second)


def test_a_table_that_was_made_beforehand_gets_the_lines_that_made_it():
    class Port(nn.Module):
        def __init__(self):
            super().__init__()
            rates = 100.0 ** -(torch.arange(8) / 7)  # rates
            angles = torch.outer(torch.arange(16.0), rates)
            self.register_buffer("table", angles.sin())

        def forward(self, x):
            x = x + self.table[: len(x)]
            return (x @ W.T).tanh()

    def original(x):
        angles = torch.arange(6)[:, None] / 100 ** (torch.arange(8) / 8)
        return ((x + angles.sin()) @ W.T).tanh()

    assert "rates" in shown(the_difference(original, Port(), X).second)


def test_rows_that_are_only_padding_are_not_where_the_two_part():
    def looped(x, lengths):
        rows = zip(x, lengths.tolist(), strict=True)
        return torch.stack([(row[:n] @ W.T).tanh().sum(1).softmax(0).amax() for row, n in rows])

    def padded(x, lengths):
        h = (x @ W.T).tanh()  # innocent
        scores = h.sum(2)
        is_real = torch.arange(6) <= lengths[:, None]  # mask
        return scores.masked_fill(~is_real, -torch.inf).softmax(1).amax(1)

    lines = shown(the_difference(looped, padded, normal(3, 6, 8), np.array([6, 3, 4])).second)
    assert "mask" in lines and lines[0] != "innocent"


def test_a_caller_that_hands_over_the_wrong_array_is_among_the_lines():
    def layer(x):
        h = x @ W.T
        return h.tanh()

    def port(x):
        normed = F.layer_norm(x, (8,))
        skip = normed.sum(1, keepdim=True).cos()
        return layer(x) + skip  # caller

    def original(x):
        x = F.layer_norm(x, (8,))
        return x.sum(1, keepdim=True).cos() + torch.tanh(x @ W.T)

    assert "caller" in shown(the_difference(original, port, X).second)


def folded(weight, norm):
    scale = norm.weight / (norm.running_var + norm.eps).sqrt()

    layer = nn.Linear(8, 8)
    with torch.no_grad():
        layer.weight.copy_(weight * scale[:, None])
        layer.bias.copy_(norm.bias - norm.running_mean * scale)
    return layer


def test_a_model_whose_weights_are_all_folded_is_searched_like_any_other():
    linears = [nn.Linear(8, 8, bias=False) for _ in range(2)]
    norms = [nn.BatchNorm1d(8).eval() for _ in range(2)]
    for array in (x for norm in norms for x in norm.state_dict().values() if x.ndim):
        array.uniform_(0.5, 2)
    model = nn.Sequential(linears[0], norms[0], nn.Tanh(), linears[1], norms[1])
    first, second = (folded(a.weight, b) for a, b in zip(linears, norms, strict=True))

    def port(x):
        h = first(x)
        h = h.sigmoid()  # activation
        return second(h)

    passing(model, lambda x: second(first(x).tanh()), X)
    assert marks(the_difference(model, port, X))[1] == "activation"


def test_a_constant_that_only_forces_its_own_step_to_agree_is_no_difference():
    def original(x, *weights):
        return [w - 0.5 * (0.05 * w + (x @ w).tanh().mean(0)) for w in weights]

    def port(x, *weights):
        slopes = [(x @ w).tanh().sum(0) for w in weights]  # slope
        return [w * (1 - 0.5 * 0.05) - 0.5 * g for w, g in zip(weights, slopes, strict=True)]

    found = the_difference(original, port, torch.tensor(X), *torch.randn(3, 8, 8))
    assert "slope" in shown(found.second) and not found.second.advice


@pytest.mark.parametrize("is_tied", [False, True])
def test_the_gradient_of_a_padding_row_is_named(is_tied):
    table = nn.Embedding(11, 8, padding_idx=0)
    copy = jnp.array(plain(table.weight.data.normal_()))

    def original(tokens):
        h = table(tokens).tanh()
        return h @ table.weight.T if is_tied else h

    def port(tokens):
        h = jnp.tanh(copy[tokens])  # lookup
        return h @ copy.T if is_tied else h

    passing(original, port, np.array([3, 1, 4]))
    found = the_difference(original, port, np.array([3, 1, 0]))
    assert (found.known, marks(found)[1]) == (recognise.PADDING_ROW, "lookup")


def test_padding_by_reflection_is_not_taken_for_no_padding():
    kernel = torch.randn(2, 2, 3, 3)

    def original(x):
        return F.conv2d(F.pad(x, (1, 1, 1, 1), "reflect"), kernel)

    found = the_difference(original, lambda x: F.conv2d(x, kernel, padding=1), normal(1, 2, 5, 5))
    assert (found.known, found.second.advice) == (None, "")


def test_a_frozen_table_under_no_grad_agrees_with_one_that_is_made_in_the_call():
    table = nn.Parameter(torch.tensor(normal(6, 8)).sin(), requires_grad=False)
    rows = plain(table).tolist()

    def original(x):
        with torch.no_grad():
            positions = table[torch.arange(6)]
        return (x + positions).tanh()

    verdict = passing(original, lambda x: jnp.tanh(x + np.array(rows, np.float32)), X)
    assert verdict.gradient_gap is not None
