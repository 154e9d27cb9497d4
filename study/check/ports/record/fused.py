"""What PyTorch's fused kernels work out on their way.

A port does the same work in small steps. With these landmarks to match, the first step that is
left over is the one that differs. They only help to find a line, and never decide a verdict.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor


def _norm(x: Tensor, axes: list[int], eps: float) -> Iterator[Tensor]:
    mean = x.mean(axes, keepdim=True)
    centred = x - mean
    squares = centred.square()
    variance = squares.mean(axes, keepdim=True)
    yield from (mean, centred, squares, variance, variance + eps, (variance + eps).sqrt())
    yield from ((variance + eps).rsqrt(), centred * (variance + eps).rsqrt())


def _layer_norm(
    result: Tensor, input: Tensor, normalized_shape: list, **p: Any
) -> Iterator[Tensor]:
    yield from _norm(input, list(range(-len(normalized_shape), 0)), p["eps"])
    if p["bias"] is not None:
        yield result - p["bias"]


def _group_norm(_result: Tensor, input: Tensor, group: int, **p: Any) -> Iterator[Tensor]:
    yield from _norm(input.reshape(len(input), group, -1), [2], p["eps"])


def _batch_norm(_result: Tensor, input: Tensor, training: bool, **p: Any) -> Iterator[Tensor]:
    if training:
        yield from _norm(input, [0, *range(2, input.ndim)], p["eps"])
    else:
        yield input - _along_channels(p["running_mean"], input)
        yield from (p["running_var"] + p["eps"], (p["running_var"] + p["eps"]).rsqrt())


def _product_and_bias(result: Tensor, self: Tensor, **_: Any) -> Iterator[Tensor]:
    yield result - self


def _convolution(result: Tensor, bias: Tensor | None, **_: Any) -> Iterator[Tensor]:
    if bias is not None:
        yield result - _along_channels(bias, result)


def _attention(_result: Tensor, query: Tensor, key: Tensor, **p: Any) -> Iterator[Tensor]:
    scale = p.get("scale") or 1 / math.sqrt(query.shape[-1])
    scores = query @ key.repeat_interleave(query.shape[1] // key.shape[1], 1).mT
    yield from (scores, query * scale, scores := scores * scale)
    if p.get("is_causal"):
        yield (scores := scores + torch.full_like(scores, -math.inf).triu(1))
    if p.get("attn_mask") is not None:
        yield (scores := scores + p["attn_mask"])
    yield from _softmax(_result, scores, -1)
    yield scores.softmax(-1)


def _softmax(_result: Tensor, self: Tensor, dim: int, **_: Any) -> Iterator[Tensor]:
    if self.numel():
        shifted = self - self.amax(dim, keepdim=True)
        yield from (shifted, shifted.exp(), shifted.exp().sum(dim), self.logsumexp(dim))


def _log_softmax(result: Tensor, self: Tensor, dim: int, **_: Any) -> Iterator[Tensor]:
    yield from (*_softmax(result, self, dim), -result, result.exp())


def _along_channels(vector: Tensor, like: Tensor) -> Tensor:
    return vector.reshape(-1, *[1] * (like.ndim - 2))


INNER: dict[str, Callable[..., Iterator[Tensor]]] = {
    "native_layer_norm": _layer_norm,
    "native_group_norm": _group_norm,
    "native_batch_norm": _batch_norm,
    "_softmax": _softmax,
    "_log_softmax": _log_softmax,
    "addmm": _product_and_bias,
    "convolution": _convolution,
    "_scaled_dot_product_flash_attention_for_cpu": _attention,
}
