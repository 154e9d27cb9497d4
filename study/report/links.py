"""Links to the other pages, where the commands have left them in their usual folders."""

import os
from pathlib import Path

from markupsafe import Markup

from study.report.folder import is_ours

BESIDE_THE_STUDY = {"bench": "", "cuda": ", on a GPU", "bench-cuda": ", on a GPU"}


def neighbours(folder: Path) -> list[Markup]:
    """Each goes by its own title."""
    here = root = folder.absolute()
    if here.parent.name == "local":
        root = here.parent.parent
    elif here.name in BESIDE_THE_STUDY:
        root = here.parent
    links = []
    for name, where in ({".": ""} | BESIDE_THE_STUDY).items():
        page = root / name / "report.md"
        if page.parent != here and page.with_suffix(".html").exists() and is_ours(page):
            title = page.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
            links.append(Markup(f"[{title}{where}]({os.path.relpath(page, here)})"))
    return links
