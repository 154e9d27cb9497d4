"""Inputs to try a gradient on, each with its exact answers and their bounds."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from study import SEED
from study.reference.bound import SHARP, Magnitude, gamma, magnitudes
from study.reference.exact import SumOfSquares
from study.reference.gram import Gram

LIVE_ROWS = 8
TF32_SHAPE = (2**20, 32)  # a GPU turns to reduced precision only when the product is large


@dataclass(frozen=True)
class Truth:
    exact: np.ndarray  # of Fractions
    magnitude: Magnitude


@dataclass(frozen=True)
class Probe:
    name: str
    X: np.ndarray
    y: np.ndarray
    points: dict[str, np.ndarray]
    nothing_rounds: bool = False
    gram: Gram | None = None  # of [X, y], if it is already known

    @cached_property
    def truths(self) -> list[dict[str, Truth]]:
        """At each point, for the "loss" and for the "gradient"."""
        squares, points = SumOfSquares(self.X, self.y, self.gram), list(self.points.values())
        exact = [squares.at(w) for w in points]
        return [
            {
                quantity: Truth(np.asarray(getattr(at, quantity)), size)
                for quantity, size in sizes.items()
            }
            for at, sizes in zip(exact, magnitudes(np.array(points), self.X, self.y), strict=True)
        ]

    def rounded_to(self, dtype: str) -> list["Probe"]:
        """The probe with its numbers rounded, as a new exact problem; none, if they overflow."""
        if self.X.dtype == dtype:
            return [self]
        with np.errstate(over="ignore"):
            X, y, *points = (a.astype(dtype) for a in (self.X, self.y, *self.points.values()))
        if not all(np.isfinite(a).all() for a in (X, y, *points)):
            return []
        return [
            Probe(self.name, X, y, dict(zip(self.points, points, strict=True)), self.nothing_rounds)
        ]


def whole_number_probes() -> list[Probe]:
    """Small whole numbers, and n a power of two: no operation rounds, even in float32."""
    rng = np.random.default_rng(SEED)
    probes = []
    for n, d in [(1, 1), (2, 1), (4, 2), (2, 5), (64, 7)]:
        X, y, w, v = (
            rng.choice([-2.0, -1, 1, 2, 3], shape) for shape in [(n, d), (n,), (d,), (d,)]
        )
        points = {"whole w": w, "another whole w": v, "w = 0": 0 * w + 0.0}
        probes.append(Probe("whole numbers", X, y + 4, points, nothing_rounds=True))
    return probes


def standard_probes() -> list[Probe]:
    """Between them, they leave a fault nowhere to hide. The smallest comes first."""
    rng = np.random.default_rng(SEED)

    def normal(name: str, n: int, d: int, scale: float = 1, ones: int | None = None) -> Probe:
        X, y = scale * rng.normal(size=(n, d)), scale * rng.normal(size=n)
        if ones is not None:
            X[:, ones] = 1
        return Probe(name, X, y, {"random w": rng.normal(size=d), "another w": rng.normal(size=d)})

    line = np.array([[1.0, 1], [1, 2], [1, 3]])
    fits = {"a perfect fit": np.array([1.0, 2]), "one residual zero": np.array([2.0, 1])}
    scales = 10.0 ** np.array([-4, 0, 4])
    mixed = normal("columns on different scales", 7, 3)
    probes = [
        *whole_number_probes(),
        Probe("points on a line", line, np.array([3.0, 5, 7]), {"w = 0": np.zeros(2), **fits}),
        Probe(
            "a huge residual", line, 1e6 * np.array([1.0, -2, 1]), {"small w": np.array([0.3, 0.7])}
        ),
        normal("one row", 1, 3),
        normal("a square table", 3, 3),
        normal("ones first", 7, 3, ones=0),
        normal("ones last", 7, 3, ones=-1),
        normal("tiny values", 7, 3, scale=1e-8),
        normal("huge values", 7, 3, scale=1e8),
        Probe(
            mixed.name, mixed.X * scales, mixed.y, {k: w / scales for k, w in mixed.points.items()}
        ),
        uncancelled("nothing cancels", 7, 3),
        uncancelled("more columns than rows", 3, 67),
        uncancelled("very many columns", 2, 515),
        uncancelled("mostly rows of zeros", 2049, 3, live=LIVE_ROWS),
        uncancelled("many rows", 1025, 5),
        uncancelled("very many rows, most of them zero", 70_001, 3, live=LIVE_ROWS),
    ]
    return sorted(probes, key=lambda probe: probe.X.size)


def uncancelled(name: str, n: int, d: int, live: int | None = None) -> Probe:
    """Every term has one sign, so the bound is at its sharpest. With few `live` rows, at any n."""
    rng = np.random.default_rng([SEED, n, d])
    rows = np.arange(n) if live is None else _spread(n, live)
    X, y = np.zeros((n, d)), np.zeros(n)
    X[rows], y[rows] = rng.uniform(0.5, 2, (len(rows), d)), -rng.uniform(0.5, 2, len(rows))
    return Probe(name, X, y, {"positive w": rng.uniform(0.5, 2, d) / d})


def few_live_rows(probe: Probe) -> Probe:
    """The same shape with nearly all rows set to zero, which keeps float32 sharp at any n."""
    rows = _spread(len(probe.y), LIVE_ROWS)
    X, y = np.zeros(probe.X.shape), np.zeros(probe.y.shape)
    X[rows], y[rows] = probe.X[rows], probe.y[rows]
    return Probe(
        probe.name, X, y, {f"{k}, on {len(rows)} rows": w for k, w in probe.points.items()}
    )


def random_points(typical: np.ndarray) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(SEED)
    return {f"random point {k}": typical * rng.normal(size=len(typical)) for k in (1, 2)}


def table_probes(
    name: str, X: np.ndarray, y: np.ndarray, typical: np.ndarray, dtype: str
) -> list[Probe]:
    """A user's table: its first rows, for a small failing input, and then all of it."""
    points = {"w = 0": np.zeros(len(typical)), **random_points(typical)}
    heads = [
        Probe(f"the first {n} rows of {name}", X[:n], y[:n], points) for n in (2, 5) if n < len(y)
    ]
    whole = Probe(name, X, y, points)
    blunt = gamma(len(y), dtype) > SHARP**2  # with little room left for terms that cancel
    return [*heads, whole, few_live_rows(whole)] if blunt else [*heads, whole]


def _spread(n: int, count: int) -> np.ndarray:
    """The first row, the last, and others evenly between."""
    return np.unique(np.linspace(0, n - 1, count).round().astype(int))


def first_contact(probes: list[Probe]) -> Probe:
    """An ordinary shape, on which to learn how to call a function and which loss it has."""
    return next((p for p in probes if len(p.y) > p.X.shape[1] > 1), probes[0])
