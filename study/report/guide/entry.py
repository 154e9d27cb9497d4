"""What every entry of the guide is made of. Each pair holds JAX's side and then PyTorch's."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from study.report.markdown import escape
from study.report.words import listed, number
from study.results.disagreements import FRAMEWORKS

SAME = "same"
OTHER_NAMES = {
    "batch norm in training": ["batch norm", "batch normalization"],
    "batch norm's running mean": ["batch norm momentum"],
    "binary cross-entropy": ["BCEWithLogitsLoss"],
    "cross-entropy": ["CrossEntropyLoss"],
    "KL divergence": ["KLDivLoss"],
    "squared error": ["MSELoss"],
    "AMSGrad": ["Adam amsgrad"],
    "Momentum": ["SGD"],
    "linear": ["fully connected"],
    "clip": ["clamp"],
    "silu": ["swish"],
    "x**0.0": ["power"],
}


@dataclass(frozen=True)
class Snippet:
    label: str
    code: str


@dataclass(frozen=True)
class Fold:
    """Code that few readers want, so it waits behind a title."""

    title: str
    snippets: Sequence[Snippet]


@dataclass(frozen=True)
class Note:
    """One finding about an entry, with what to write because of it."""

    tag: str  # a few words beside the entry's name; empty if it is no difference
    text: str  # Markdown, if it is Markup
    snippets: Sequence[Snippet] = ()
    evidence: str = ""  # how this run tried the snippets
    fold: Fold | None = None
    is_common: bool = False  # the difference shows on ordinary inputs


@dataclass(frozen=True)
class GuideEntry:
    name: str
    calls: Sequence[Snippet]
    notes: Sequence[Note]

    @property
    def tags(self) -> dict[str, bool]:
        """Each with whether it shows on ordinary inputs."""
        return {note.tag: note.is_common for note in self.notes if note.tag}

    @property
    def anchor(self) -> str:
        return anchor(self.name)

    @property
    def names(self) -> list[str]:
        """All that a porter may call it, for the search."""
        return [self.name, *OTHER_NAMES.get(self.name, ())]

    @property
    def called(self) -> list[str]:
        """The last name of the first function in each call, which is what a porter has in hand."""
        return [name for call in self.calls for name in re.findall(r"(\w+)\(", call.code)[:1]]


def anchor(name: str) -> str:
    """The address of the entry with this name."""
    return "-".join(re.findall(r"\w+", name.lower().replace("'", "")))


def both_calls(calls: Sequence[str], libraries: Sequence[str] = FRAMEWORKS) -> list[Snippet]:
    return [Snippet(library, call) for library, call in zip(libraries, calls, strict=True)]


def to_do_as_the_other(library: str, code: str, libraries: Sequence[str] = FRAMEWORKS) -> Snippet:
    (other,) = set(libraries) - {library}
    return Snippet(f"In {library}, to do as {other} does", code)


def in_order(entries: Iterable[GuideEntry]) -> list[GuideEntry]:
    return sorted(entries, key=lambda entry: entry.name.lower())


def led(lead: str, *sentences: str) -> Markup:
    """A paragraph whose first words are in bold."""
    text = " ".join([f"**{escape(lead)}**", *map(escape, filter(None, sentences))])
    return Markup(text.replace(" = ", "\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}"))


def share(gap: float) -> str:
    return f"{number(100 * gap, 2)}%" if gap >= 1e-3 else number(gap, 1)


def quoted(*calls: str) -> Markup:
    return Markup(listed(f"`{call}`" for call in calls))
