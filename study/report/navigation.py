"""The links from page to page: a run's own, and those of other runs in their usual folders."""

import os
from dataclasses import dataclass
from pathlib import Path

from study.report.folder import is_ours
from study.report.pages import BENCHMARK, STUDY, Page

ON_A_GPU = " (GPU)"

# The usual folders, from that of the study, with the pages to link in each.
USUAL = (
    (".", STUDY, ""),
    ("bench", (BENCHMARK,), ""),
    ("cuda", STUDY[:1], ON_A_GPU),
    ("bench-cuda", (BENCHMARK,), ON_A_GPU),
)


@dataclass(frozen=True)
class Link:
    label: str
    file: str  # the Markdown, from the folder of the page that links to it


def links(pages: list[Page], folder: Path, device: str) -> list[Link]:
    """To `pages`, which are going into `folder`, and to their neighbours, always in one order."""
    found = _neighbours(folder)
    for page in pages:
        label = page.label + (ON_A_GPU if device == "cuda" and page is pages[0] else "")
        found[label] = page.files[0]
    order = [page.label + where for _, usual, where in USUAL for page in usual]
    labels = [label for label in found if label not in order] + order
    return [Link(label, found[label]) for label in labels if label in found]


def _neighbours(folder: Path) -> dict[str, str]:
    here = root = folder.absolute()
    if here.parent.name == "local":
        root = here.parent.parent
    elif here.name in [name for name, _, _ in USUAL]:
        root = here.parent
    found = {}
    for name, pages, where in USUAL:
        for page in pages:
            markdown, html = (root / name / file for file in page.files)
            if markdown.parent != here and html.exists() and is_ours(markdown):
                found[page.label + where] = Path(os.path.relpath(markdown, here)).as_posix()
    return found
