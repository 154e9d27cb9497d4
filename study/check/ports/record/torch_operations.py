"""One of PyTorch's operations, described as a step: its kind, its constants and its settings."""

from typing import Any

import torch
from torch import Tensor

from study.check.frameworks.in_torch import private
from study.check.frameworks.in_torch.interceptor import UNFILLED, tensors_in
from study.check.frameworks.in_torch.widening import WIDER
from study.check.ports.record.journal import Intermediate, Made
from study.check.ports.record.sites import Site
from study.check.running.source_lines import stack

_SHAPED_LIKE = {"zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full"}
_OPTIMISING = ("_single_tensor_", "_multi_tensor_")
_OVERWRITING = {"copy_", "fill_", "zero_", "normal_", "uniform_"}
_REARRANGING = {
    *("view", "_unsafe_view", "_reshape_alias", "t", "transpose", "permute", "expand", "flip"),
    *("squeeze", "unsqueeze", "alias", "detach", "clone", "_to_copy", "copy", "roll", "repeat"),
}


def described(
    op: Any, given: dict, parents: list, site: Site, layers: dict[int, str]
) -> Intermediate:
    """`given` has its arguments by name, and `parents` the steps of the tensors among them."""
    full_name, arguments = op.overloadpacket.__name__, private.schema(op).arguments
    name = full_name.removesuffix("_")
    if full_name in UNFILLED | _SHAPED_LIKE | _OVERWRITING:  # the first gives only its shape
        parents = parents[1:]
    numeric = [each.name for each in arguments if str(each.type) in ("Tensor", "number")]
    numbers = [
        x for key, x in given.items() if type(x) is float or (type(x) is int and key in numeric)
    ]
    settings = {each.name: each.default_value for each in arguments} | given
    settings = {key: value for key, value in settings.items() if not tensors_in(value)}
    if any(name.startswith(_OPTIMISING) for *_, name in site.frames):
        settings |= _optimisers_settings()
    dtype = given.get("dtype") if name == "_to_copy" else None
    return Intermediate(
        name,
        site,
        Made.REARRANGED if name in _REARRANGING else Made.COMPUTED,
        tuple(parents),
        tuple(numbers),
        settings,
        layer=_running_layer(layers) if site.is_within("forward") else "",
        cast=name_of(dtype) if dtype in WIDER else "",
    )


def name_of(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def is_hidden_from_autograd(read: list[Tensor]) -> bool:
    """Whether `no_grad` hides a use of a tracked tensor. A custom function's own steps aren't."""
    is_forward = private.running_node() is None and not torch.is_grad_enabled()
    if not (is_forward and any(tensor.requires_grad for tensor in read)):
        return False
    return not private.is_in_custom_forward() or torch.is_inference_mode_enabled()


def _running_layer(layers: dict[int, str]) -> str:
    """Many layers can be called from one line, as those of a Sequential are."""
    frames = (frame for frame in stack() if frame.f_code.co_name == "forward")
    return next((layers.get(id(frame.f_locals.get("self")), "") for frame in frames), "")


def _optimisers_settings() -> dict[str, Any]:
    """They reach the kernels only mixed with the rate, so they are read from the running call."""
    wanted = ("lr", "weight_decay", "decoupled_weight_decay", "alpha", "amsgrad", "momentum_decay")
    for frame in stack():
        if frame.f_code.co_name.startswith(_OPTIMISING):
            return {f"optimiser's {name}": frame.f_locals.get(name) for name in wanted}
    return {}
