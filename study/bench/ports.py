"""What it costs to compare a transformer in PyTorch with its port to JAX. It runs in a child."""

from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from study import SEED
from study.bench import stopwatch
from study.results.cost import PortBaseline, PortTiming

TOKENS, HEADS, WIDTH = 32, 4, 768


def transformer(layers: int, with_slip: bool, width: int = WIDTH) -> PortTiming:
    """The first comparison in its process, so with all of JAX's compiling. The slip is in GELU."""
    from study.check.ports.compare import compare

    model, port, x = _pair(layers, with_slip, width)
    start = perf_counter()
    verdict = compare(model, port, x)
    seconds = perf_counter() - start
    if len(verdict.differences) != with_slip or not (with_slip or verdict.gradient_gap is not None):
        raise AssertionError(f"the comparison gave {verdict.outcome.value}: {verdict.headline}")
    count = sum(each.numel() for each in model.parameters())
    return PortTiming(layers, count, TOKENS, with_slip, seconds, stopwatch.highest_bytes())


def baseline(layers: int, with_slip: bool, width: int = WIDTH) -> PortBaseline:
    """What one would do without `assert_same`, and likewise the first in its process."""
    import jax.numpy as jnp
    import torch

    model, port, x = _pair(layers, with_slip, width)
    start = perf_counter()
    with torch.no_grad():
        first, second = model(x).numpy(), np.asarray(port(jnp.array(x.numpy())))
    is_close = np.allclose(first, second)
    seconds, gap = perf_counter() - start, float(abs(first - second).max())
    return PortBaseline(with_slip, seconds, stopwatch.highest_bytes(), gap, is_close)


def _pair(layers: int, with_slip: bool, width: int) -> tuple[Any, Callable, Any]:
    """The model, its port and an input."""
    import jax.numpy as jnp
    import torch

    torch.manual_seed(SEED)
    make = partial(torch.nn.TransformerEncoderLayer, width, HEADS, 4 * width, 0, "gelu")
    model = torch.nn.Sequential(*(make() for _ in range(layers))).eval()
    for vector in (each for each in model.parameters() if each.ndim == 1):
        vector.data += torch.randn_like(vector) / 10  # so that no gradient is left out
    weights = [{k: jnp.array(w.numpy()) for k, w in each.state_dict().items()} for each in model]
    return model, partial(_port, weights, with_slip), torch.randn(TOKENS, width)


def _port(layers: list[dict], approximate: bool, x: Any) -> Any:
    import jax

    def linear(w: dict, name: str, h: Any) -> Any:
        return h @ w[f"{name}weight"].T + w[f"{name}bias"]

    def norm(w: dict, name: str, h: Any) -> Any:
        return jax.nn.standardize(h, epsilon=1e-5) * w[f"{name}weight"] + w[f"{name}bias"]

    for w in layers:
        heads = linear(w, "self_attn.in_proj_", x).reshape(len(x), 3, HEADS, -1)
        queries, keys, values = heads.transpose(1, 2, 0, 3)
        shares = jax.nn.softmax(queries @ keys.mT / queries.shape[-1] ** 0.5)
        mixed = (shares @ values).swapaxes(0, 1).reshape(x.shape)
        x = norm(w, "norm1.", x + linear(w, "self_attn.out_proj.", mixed))
        hidden = jax.nn.gelu(linear(w, "linear1.", x), approximate)
        x = norm(w, "norm2.", x + linear(w, "linear2.", hidden))
    return x
