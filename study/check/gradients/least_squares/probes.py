"""Tables to try a least-squares gradient on."""

import numpy as np

from study import SEED
from study.check.gradients.least_squares.bound import gamma
from study.check.gradients.least_squares.probe import DTYPES, LIVE_ROWS, Probe
from study.check.tolerances import SHARP
from study.errors import BadInput

TF32_SHAPE = (2**20, 32)  # a GPU turns to reduced precision only when the product is large


def probes_for(dtype: str, device: str = "cpu", chosen: list[Probe] | None = None) -> list[Probe]:
    if dtype not in DTYPES:
        raise BadInput(f"The dtype must be {' or '.join(DTYPES)}, not {dtype!r}.")
    probes = chosen or standard_probes()
    if device == "cuda" and not chosen:
        probes.append(uncancelled("a large product", *TF32_SHAPE, live=LIVE_ROWS))
    return [rounded for probe in probes for rounded in probe.rounded_to(dtype)]


def whole_number_probes() -> list[Probe]:
    """Small whole numbers, and n a power of two: no operation rounds, even in float32."""
    rng = np.random.default_rng(SEED)
    probes = []
    for n, d in [(1, 1), (2, 1), (4, 2), (2, 5), (64, 7)]:
        X, y, w, v = (rng.choice([-2.0, -1, 1, 2, 3], s) for s in [(n, d), (n,), (d,), (d,)])
        points = {"whole w": w, "another whole w": v, "w = 0": 0 * w + 0.0}
        probes.append(Probe("whole numbers", (X, y + 4), points, nothing_rounds=True))
    return probes


def standard_probes() -> list[Probe]:
    """Between them, they leave a fault nowhere to hide. The smallest comes first."""
    rng = np.random.default_rng(SEED)

    def normal(name: str, n: int, d: int, scale: float = 1, ones: int | None = None) -> Probe:
        X, y = scale * rng.normal(size=(n, d)), scale * rng.normal(size=n)
        if ones is not None:
            X[:, ones] = 1
        points = {"random w": rng.normal(size=d), "another w": rng.normal(size=d)}
        return Probe(name, (X, y), points)

    line, far_off = np.array([[1.0, 1], [1, 2], [1, 3]]), 1e6 * np.array([1.0, -2, 1])
    fits = {"a perfect fit": np.array([1.0, 2]), "one residual zero": np.array([2.0, 1])}
    scales = 10.0 ** np.array([-4, 0, 4])
    mixed = normal("columns on different scales", 7, 3)
    X, y = mixed.args
    again = [0, 1, 1, 2, 0, 3, 1]
    sparse = {
        "zeros in y": (X, np.where([1, 0, 1, 1, 0, 1, 0], y, 0)),
        "zeros in X": (np.where(np.arange(X.size).reshape(X.shape) % 4, X, 0), y),
        "repeated rows": (X[again], y[again]),
    }
    probes = [
        *whole_number_probes(),
        Probe("points on a line", (line, np.array([3.0, 5, 7])), {"w = 0": np.zeros(2), **fits}),
        Probe("a huge residual", (line, far_off), {"small w": np.array([0.3, 0.7])}),
        normal("one row", 1, 3),
        normal("a square table", 3, 3),
        normal("ones first", 7, 3, ones=0),
        normal("ones last", 7, 3, ones=-1),
        normal("tiny values", 7, 3, scale=1e-8),
        normal("huge values", 7, 3, scale=1e8),
        Probe(mixed.name, (X * scales, y), {k: w / scales for k, w in mixed.points.items()}),
        *(Probe(name, args, mixed.points) for name, args in sparse.items()),
        Probe("zeros in w", mixed.args, {"some zeros": np.array([0, 1.5, 0])}),
        uncancelled("nothing cancels", 7, 3),
        uncancelled("more columns than rows", 3, 67),
        uncancelled("very many columns", 2, 515),
        uncancelled("mostly rows of zeros", 2049, 3, live=LIVE_ROWS),
        uncancelled("many rows", 1025, 5),
        uncancelled("very many rows, most of them zero", 70_001, 3, live=LIVE_ROWS),
    ]
    return sorted(probes, key=lambda probe: probe.args[0].size)


def uncancelled(name: str, n: int, d: int, live: int | None = None) -> Probe:
    """Every term has one sign, so the bound is at its sharpest. With few `live` rows, at any n."""
    rng = np.random.default_rng([SEED, n, d])
    rows = np.arange(n) if live is None else _spread(n, live)
    X, y = np.zeros((n, d)), np.zeros(n)
    X[rows], y[rows] = rng.uniform(0.5, 2, (len(rows), d)), -rng.uniform(0.5, 2, len(rows))
    return Probe(name, (X, y), {"positive w": rng.uniform(0.5, 2, d) / d})


def few_live_rows(probe: Probe) -> Probe:
    """The same shape with nearly all rows set to zero, which keeps float32 sharp at any n."""
    rows = _spread(probe.shape[0], LIVE_ROWS)
    args = tuple(np.zeros(a.shape) for a in probe.args)
    for sparse, dense in zip(args, probe.args, strict=True):
        sparse[rows] = dense[rows]
    points = {f"{name}, on {len(rows)} rows": w for name, w in probe.points.items()}
    return Probe(probe.name, args, points)


def random_points(typical: np.ndarray) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(SEED)
    return {f"random point {k}": typical * rng.normal(size=len(typical)) for k in (1, 2)}


def table_probes(
    name: str, X: np.ndarray, y: np.ndarray, typical: np.ndarray, dtype: str
) -> list[Probe]:
    """A user's table: its first rows, for a small failing input, and then all of it."""
    points = {"w = 0": np.zeros(len(typical)), **random_points(typical)}
    heads = [
        Probe(f"the first {n} rows of {name}", (X[:n], y[:n]), points) for n in (2, 5) if n < len(y)
    ]
    whole = Probe(name, (X, y), points)
    blunt = (
        dtype in DTYPES and gamma(len(y), dtype) > SHARP**2
    )  # with little room left for terms that cancel
    return [*heads, whole, few_live_rows(whole)] if blunt else [*heads, whole]


def _spread(n: int, count: int) -> np.ndarray:
    """The first row, the last, and others evenly between."""
    return np.unique(np.linspace(0, n - 1, count).round().astype(int))


def first_contact(probes: list[Probe]) -> Probe:
    """An ordinary shape, on which to learn how to call a function and which loss it has."""
    return next((p for p in probes if p.shape[0] > p.shape[1] > 1), probes[0])
