"""The guide's sections, and the count that opens it."""

from dataclasses import dataclass

from study.report.guide import layers, operations, optimisers
from study.report.guide.entry import GuideEntry
from study.results.run import Results


@dataclass(frozen=True)
class Guide:
    layers: list[GuideEntry]
    optimisers: list[GuideEntry]
    operations: list[GuideEntry]
    layers_left_out: dict[str, str]  # by their reason

    @property
    def entries(self) -> list[GuideEntry]:
        return [*self.layers, *self.optimisers, *self.operations]

    @property
    def common_differences(self) -> int:
        """How many entries differ on ordinary inputs."""
        return sum(any(entry.tags.values()) for entry in self.entries)


def guide_to(results: Results) -> Guide:

    return Guide(
        layers.entries(results.layers) if results.layers else [],
        optimisers.entries(results.optimisers) if results.optimisers else [],
        operations.entries(results.disagreements) if results.disagreements else [],
        layers.left_out(results.layers) if results.layers else {},
    )
