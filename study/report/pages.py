"""The pages of a report. Each is written as NAME.md and NAME.html, from a template in Markdown."""

from collections.abc import Callable
from dataclasses import dataclass

from study.results.run import Results

FRONT = "report"  # the name of the page that every run has
SEARCH = ("vendor/minisearch.min.js", "guide.js")


@dataclass(frozen=True)
class Page:
    name: str
    label: str  # what the navigation calls it
    template: str
    is_in: Callable[[Results], object]  # true if a run has anything to put on it
    scripts: tuple[str, ...] = ()  # these two are files among the templates, for the HTML alone
    style: str | None = None

    @property
    def files(self) -> tuple[str, str]:
        return f"{self.name}.md", f"{self.name}.html"


def _is_the_study(run: Results) -> bool:
    return run.worked_example is not None


# The pages of the whole study, in the order of the navigation.
STUDY = (
    Page(FRONT, "Least squares", "story.md", _is_the_study, ("slider.js",), "slider.css"),
    Page("models", "Models", "models.md", lambda run: run.models),
    Page("optimisers", "Optimisers", "optimisers.md", lambda run: run.optimisers),
    Page("guide", "Guide", "guide.md", lambda run: run.disagreements, SEARCH, "guide.css"),
)
TABLE = Page(FRONT, "Your table", "table.md", lambda run: run.datasets and not _is_the_study(run))
BENCHMARK = Page(FRONT, "Benchmark", "benchmark.md", lambda run: not run.datasets)


def pages_of(results: Results) -> list[Page]:
    return [page for page in (*STUDY, TABLE, BENCHMARK) if page.is_in(results)]
