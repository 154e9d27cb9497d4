"""The guide's sections, and the count that opens it."""

from dataclasses import dataclass

from study.report.guide import operations, optimisers
from study.report.guide.entry import Entry
from study.report.words import listed
from study.results.run import Results


@dataclass(frozen=True)
class Guide:
    layers: list[Entry]
    optimisers: list[Entry]
    operations: list[Entry]

    @property
    def tally(self) -> str:
        """How many of each kind differ on ordinary inputs."""
        kinds = {"layers": self.layers, "optimisers": self.optimisers, "functions": self.operations}
        return listed(
            f"{sum(any(entry.tags.values()) for entry in entries)} of the {len(entries)} {kind}"
            for kind, entries in kinds.items()
            if entries
        )


def guide_to(results: Results) -> Guide:

    return Guide(
        [],
        optimisers.entries(results.optimisers) if results.optimisers else [],
        operations.entries(results.disagreements) if results.disagreements else [],
    )
