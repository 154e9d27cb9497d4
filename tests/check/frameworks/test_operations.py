"""Each framework's own losses, activations and layers are replayed and proved."""

import inspect
import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.special
import torch
import torch.nn.functional as F
from torch import nn

from study import assert_autodiff, assert_gradient
from study.check.exact.evaluation import Assumptions
from study.check.frameworks import Library
from study.check.frameworks.program import Program
from study.check.gradients.by_replay.recording import replay_function
from tests.check.answers import answer, holds
from tests.conftest import ROOT

rng = np.random.default_rng(0)
A, B, C = 1.5 * rng.normal(size=(3, 3, 4))
P = scipy.special.softmax(rng.normal(size=(3, 4)), axis=1)
Q = scipy.special.softmax(rng.normal(size=(3, 4)), axis=1)
CLASS, BITS = np.array([1, 3, 0]), (B > 0) * 1.0
SIGNS, SQUARE = 2 * BITS - 1, rng.normal(size=(3, 3)) + 3 * np.eye(3)
IMAGE, KERNEL = rng.normal(size=(2, 2, 5, 4)), rng.normal(size=(2, 2, 2, 3))


def proved(function, *args, **options):
    verdict = assert_autodiff(function, *args, **options)
    assert verdict.proved, str(verdict)
    assert verdict.digits > 5


def tensors(*args):
    return [torch.tensor(a) if isinstance(a, np.ndarray) else a for a in args]


def section(title):
    """PyTorch lists no activations, but has a class for each, named as its function is."""
    classes = {name.lower() for name in getattr(nn.modules, title).__all__}
    names = [name for name in dir(F) if name.islower() and name.strip("_") == name]
    return [name for name in names if name.replace("_", "") in classes]


RANDOM = {"rrelu"}
TORCH_LOSSES = [n for n in dir(F) if re.search("_loss$|cross_entropy|^kl_div$", n) and n[0] != "_"]
TORCH_NAMES = sorted({*section("activation"), *TORCH_LOSSES} - RANDOM)
TORCH_ARGUMENTS = {
    "threshold": (A, 0.1, 2.0),
    "prelu": (A, B[0]),
    **dict.fromkeys(["softmax", "softmin", "log_softmax"], (A, 1)),
    "binary_cross_entropy": (P, BITS),
    **dict.fromkeys(["cross_entropy", "nll_loss", "multi_margin_loss"], (A, CLASS)),
    "linear_cross_entropy": (A, rng.normal(size=(5, 4)), CLASS),
    "cosine_embedding_loss": (A, B, np.array([1, -1, 1])),
    "gaussian_nll_loss": (A, B, P),
    "hinge_embedding_loss": (A, SIGNS.astype(int)),
    "kl_div": (A, P),
    "margin_ranking_loss": (A, B, SIGNS),
    "multilabel_margin_loss": (A, np.array([[3, 0, -1, 1], [1, -1, 0, 0], [2, 1, 0, -1]])),
    **dict.fromkeys(["triplet_margin_loss", "triplet_margin_with_distance_loss"], (A, B, C)),
}


@pytest.mark.parametrize("name", TORCH_NAMES)
def test_torch_nn_functional(name):
    function, args = getattr(F, name), (A, B) if name in TORCH_LOSSES else (A,)
    if name == "ctc_loss":  # its backward pass is right only behind a log_softmax, as documented
        labels = torch.tensor([[1, 1], [2, 3]])
        proved(
            lambda x: function(x.log_softmax(2), labels, (5, 4), (2, 1)),
            torch.tensor(IMAGE[0].swapaxes(0, 1)),
        )
    else:
        proved(function, *tensors(*TORCH_ARGUMENTS.get(name, args)))


def functions_of(module, but):
    return [
        n
        for n in dir(module)
        if n[0] != "_" and not inspect.ismodule(getattr(module, n)) and n not in but
    ]


# Neither a loss nor an activation: an encoding, and products in 8-bit formats on a GPU.
JAX_NAMES = functions_of(
    jax.nn, {"one_hot", "scaled_dot_general", "scaled_matmul", "get_scaled_dot_general_config"}
)
OPTAX_NAMES = functions_of(optax.losses, ())
PADDING = np.zeros((2, 2))
JAX_ARGUMENTS = {
    "log1mexp": (P,),
    "dot_product_attention": (IMAGE[:1, :, :2], IMAGE[1:, :, :2], IMAGE[:1, :, 2:4]),
    **dict.fromkeys(
        ["ctc_loss", "ctc_loss_with_forward_probs"],
        (IMAGE[0], np.zeros((2, 5)), np.array([[1, 1], [2, 3]]), PADDING),
    ),
    **dict.fromkeys(["convex_kl_divergence", "generalized_kl_divergence", "kl_divergence"], (A, P)),
    **{n: (A, CLASS) for n in OPTAX_NAMES if re.search("multiclass_[hps]|integer", n)},
    **{n: (IMAGE[0], np.abs(IMAGE[1]) / 3) for n in OPTAX_NAMES if "dice" in n},
    **dict.fromkeys(["sigmoid_focal_loss", "sparsemax_loss"], (A, BITS)),
    "ranking_softmax_loss": (A, P),
    "ntxent": (A, np.array([0, 1, 0])),
    "smooth_labels": (P, 0.1),
    "triplet_margin_loss": (A, B, C),
}


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


@pytest.mark.parametrize("name", JAX_NAMES)
def test_jax_nn(float64, name):
    dtype = "float32" if name == "dot_product_attention" else float  # its softmax is in float32
    args = [each.astype(dtype) for each in JAX_ARGUMENTS.get(name, (A,))]
    proved(jax.jit(getattr(jax.nn, name)), *args)


@pytest.mark.parametrize("name", OPTAX_NAMES)
def test_optax_losses(float64, name):
    function = getattr(optax.losses, name)
    if name == "make_fenchel_young_loss":
        function = function(jax.nn.logsumexp)
    proved(jax.jit(function), *JAX_ARGUMENTS.get(name, (A, B)), wrt=0)


def test_the_manual_gives_the_count():
    if f"torch=={torch.__version__.split('+')[0]}" not in (ROOT / "constraints.txt").read_text():
        pytest.skip("other releases have other functions")
    manual = " ".join((ROOT / "docs/replay.md").read_text().split())
    for names, home in [
        (TORCH_NAMES, "torch.nn.functional"),
        (JAX_NAMES, "jax.nn"),
        (OPTAX_NAMES, "optax.losses"),
    ]:
        assert f"{len(names)} of `{home}`" in manual


torch.manual_seed(0)
MASK = torch.tensor(np.triu(np.full((3, 3), -np.inf), 1))
TORCH_LAYERS = {
    "linear": (nn.Linear(4, 2), A),
    "bilinear": (nn.Bilinear(4, 4, 2), A, B),
    "embedding": (nn.Embedding(4, 2, padding_idx=0), np.array([1, 3, 1])),
    "embedding bag": (nn.EmbeddingBag(4, 2), np.array([[1, 3], [1, 1]])),
    "seeded dropout": (lambda x: (torch.manual_seed(0), F.dropout(x))[1], A),
    "outputs with no gradient": (lambda x: torch.native_layer_norm(x, [4], None, None, 0.1), A),
    "layer norm": (nn.LayerNorm(4), A),
    "rms norm": (nn.RMSNorm(4), A),
    "batch norm": (nn.BatchNorm2d(2), IMAGE),
    "batch norm, evaluating": (nn.BatchNorm1d(4).eval(), A),
    "group norm": (nn.GroupNorm(1, 2), IMAGE),
    "instance norm": (nn.InstanceNorm2d(2, affine=True), IMAGE),
    "normalize": (F.normalize, A),
    "attention": (nn.MultiheadAttention(4, 2), A, B, C),
    "causal attention": (lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True), IMAGE),
    "a mask of −∞": (lambda x: (x + MASK).softmax(1), SQUARE),
    "transformer": (nn.TransformerEncoderLayer(4, 2, 4, dropout=0), A),
    "lstm": (nn.LSTM(4, 2), A),
    "gru": (nn.GRU(4, 2), A),
    "convolution 1d": (nn.Conv1d(3, 2, 2, padding=1, padding_mode="reflect"), A),
    "convolution 2d": (nn.Conv2d(2, 4, 2, (2, 1), 1, (1, 2), groups=2), IMAGE),
    "convolution 3d": (nn.Conv3d(2, 1, 2), IMAGE),
    "transposed convolution": (nn.ConvTranspose2d(2, 4, 2, 2, 1, 1, groups=2), IMAGE),
    "max pooling 1d": (nn.MaxPool1d(2), A),
    "max pooling 2d": (nn.MaxPool2d(3, 2, 1, ceil_mode=True), IMAGE),
    "average pooling": (nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False), IMAGE),
    "adaptive max pooling": (nn.AdaptiveMaxPool2d((3, 2)), IMAGE),
    "adaptive average pooling": (nn.AdaptiveAvgPool2d((3, 2)), IMAGE),
    "nearest upsampling": (nn.Upsample(scale_factor=2), IMAGE),
    "digamma": (torch.digamma, A),
    "upsampling": (nn.Upsample(scale_factor=2, mode="bilinear"), IMAGE),
    "solve": (torch.linalg.solve, SQUARE, A),
    "solve for a vector": (torch.linalg.solve, SQUARE[::-1].copy(), A[:, 0]),
    "factorisations": (lambda S: (S.inverse(), S.logdet(), torch.linalg.cholesky(S @ S.T)), SQUARE),
    "the determinant of a slice": (lambda x: (x[:, :3].det(), x[:, 1:].slogdet()[1]), A),
    "LU": (lambda S, x: torch.linalg.lu_solve(*torch.linalg.lu_factor(S), x), SQUARE[::-1] + 0, A),
    "LU of a wide and a tall matrix": (
        lambda x: [torch.linalg.lu_factor(y)[0] for y in (x, x.T)],
        A,
    ),
    "the next float": (lambda x: x - x.detach() + x.detach().nextafter(x.detach() + 1), A),
    "a power of what may be zero": (lambda x: x + (x * 0.1 - x * 0.1) ** 5, A),
    **{
        f"sampling {len(image.shape) - 2}d, {padding}, {corners}": (
            partial(F.grid_sample, padding_mode=padding, align_corners=corners),
            *(image, rng.normal(size=grid)),
        )
        for image, grid in [(IMAGE, (2, 2, 3, 2)), (IMAGE[None], (1, 2, 1, 3, 3))]
        for padding, corners in [("zeros", False), ("zeros", True), ("border", False)]
    },
    "sampling by reflection": (
        partial(F.grid_sample, padding_mode="reflection", align_corners=True),
        *(IMAGE, rng.normal(size=(2, 1, 3, 2))),
    ),
    "order": (lambda x: (x.sort()[0], x.topk(2)[0], x.median(), x.max(0)[0], x.amin(1)), A),
    "running": (lambda x: (x.cumsum(1), x.cumprod(0), x.prod(), x.std(0)), A),
    "indexing": (lambda x: (x[[0, 0, 2]], x[x > 0], x.gather(1, torch.tensor(CLASS)[:, None])), A),
    "a floored division": (lambda x: x * x.div(0.7, rounding_mode="floor"), A),
    "distances": (lambda a, b: (torch.cdist(a, b), F.cosine_similarity(a, b)), A, B),
    "a gradient's gradient": (torch.func.grad(lambda x: F.gelu(x).tanh().sum()), A),
}


@pytest.mark.parametrize("name", TORCH_LAYERS)
def test_torch_layers(name):
    layer, *args = TORCH_LAYERS[name]
    inputs = [x.requires_grad_(x.is_floating_point()) for x in tensors(*args)]
    proved(layer.double() if isinstance(layer, nn.Module) else layer, *inputs)


def test_wide_balls_cost_deep_layers_no_digits_and_hide_no_error():
    torch.manual_seed(0)
    layers = nn.Sequential(*(each for _ in range(3) for each in (nn.Linear(4, 4), nn.LayerNorm(4))))
    assert assert_autodiff(layers, torch.randn(3, 4)).digits > 5.5

    def loss(x):
        return layers(x).sin().sum()

    verdict = answer(
        assert_gradient, lambda x: torch.func.grad(loss)(x) * 1.0001, torch.randn(3, 4), loss=loss
    )
    holds(verdict, "FAIL", mistake="a constant factor")


def pool(x, start, combine):
    return jax.lax.reduce_window(x, start, combine, (1, 1, 2, 2), (1, 1, 2, 1), "SAME")


JAX_LAYERS = {
    "linear": (lambda p, x: x @ p["W"].T + p["b"], {"W": B, "b": C[:, 0]}, A),
    "embedding": (lambda table: table[np.array([1, 2, 1])], A),
    "convolution": (lambda x, k: jax.lax.conv(x, k, (2, 1), "SAME"), IMAGE, KERNEL),
    "grouped convolution": (
        lambda x, k: jax.lax.conv_general_dilated(
            x, k, (1, 1), [(1, 0), (2, 1)], (2, 1), (1, 2), feature_group_count=2
        ),
        IMAGE,
        KERNEL[:, :1],
    ),
    "pooling": (lambda x: (pool(x, -np.inf, jax.lax.max), pool(x, 0.0, jax.lax.add)), IMAGE),
    "scan": (lambda h, xs: jax.lax.scan(lambda h, x: (jnp.tanh(h * x), h.sum()), h, xs), B[0], A),
    "control flow": (
        lambda x: jax.lax.cond(
            x.sum() > 0,
            jnp.sin,
            jax.checkpoint(jnp.exp),
            jax.lax.fori_loop(0, 2, lambda _, x: x / 2, x),
        ),
        A,
    ),
    "solve": (jnp.linalg.solve, SQUARE[::-1], A),
    "factorisations": (lambda S: (jnp.linalg.slogdet(S)[1], jnp.linalg.cholesky(S @ S.T)), SQUARE),
    "order": (lambda x: (jnp.sort(x), jax.lax.top_k(x, 2)[0], jnp.median(x), x.max(0)), A),
    "running": (lambda x: (x.cumsum(1), x.cumprod(0), x.prod(), x.std(0), x.at[0].set(1)), A),
    "log_ndtr": (jax.scipy.special.log_ndtr, 3 * A),
}


@pytest.mark.parametrize("name", JAX_LAYERS)
def test_jax_layers(float64, name):
    layer, *args = JAX_LAYERS[name]
    if name == "log_ndtr" and "bitcast" in str(jax.make_jaxpr(layer)(*args)):  # from JAX 0.12
        assert "no rule for JAX's `bitcast_convert_type`" in str(assert_autodiff(layer, *args))
    else:
        proved(jax.jit(layer), *args)


def in_place(x):
    out = np.zeros_like(x, dtype=float)
    out[x > 0] = x[x > 0]
    np.add.at(out, [0, 0], x[1:])
    out[1] *= np.float64(2)
    return out


NUMPY = {
    "reductions": lambda x: (
        x.sum(0) + x.mean(0) * np.std(x, 0, ddof=1) - x.max(0) / x.var() + x.prod(0)
    ),
    "products": lambda x: np.einsum("ij,kj->ik", x, x) + x.dot(x.T) + np.outer(x[:, 0], x[:, 1]),
    "tensordot": lambda x: np.tensordot(x, x, (0, 0)) + np.trace(x) + np.inner(x[0], x[1]),
    "corners": lambda x: (
        np.clip(x, -1, 1) + abs(x) * np.sign(x) + np.where(x > 0, x, 0.01 * x) + x.clip(min=0)
    ),
    "order": lambda x: (
        np.sort(x) + np.median(x) + x.flat[x.argmax()] + np.cumsum(x, 1) + np.diff(x).sum()
    ),
    "joining": lambda x: (
        np.c_[np.ones(3), x].sum(1)
        + np.vstack([x, x])[2:5, 0]
        + np.array([x[0, 0], 1, 2])
        + np.insert(x, 0, 1, axis=1)[:, 0]
    ),
    "in place": in_place,
    "linear algebra": lambda x: (
        np.linalg.solve(x[:, :3], x[:, 3])
        + np.linalg.inv(x[:, 1:])[0]
        + np.linalg.det(x[:, :3]) * np.linalg.norm(x, axis=1)
    ),
    "scipy": lambda x: (
        scipy.special.softmax(x, axis=1)
        + scipy.special.logsumexp(x)
        + scipy.special.erf(x)
        + np.logaddexp(0, x)
    ),
    "python": lambda x: np.array([max(float(v), 0.0) ** 2 + sum(x[1]) for v in x[0]], dtype=float),
}


@pytest.mark.parametrize("name", NUMPY)
def test_numpy_replays_to_what_it_returns(name):
    real, program = NUMPY[name](A), Program.of(NUMPY[name], Library.NUMPY)
    replay = replay_function(program, [A], Assumptions(), [real], audited=True)
    assert replay.tape.floats(replay.results) == pytest.approx(real.ravel(), rel=1e-12)
