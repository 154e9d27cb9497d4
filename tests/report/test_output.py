"""A run replaces its own earlier output, whole or not at all, and nothing else."""

import json
from pathlib import Path

import pytest

from study.report.files import replace_output

RECORD = {"version": 1, "passed": True, "command": "gradstudy compare", "machine": {}}
ENDING = "Every figure here is in `results.json`, beside this report."
CREDIT = "The diabetes data are from Efron, Hastie, as shipped with scikit-learn."
IN_HTML = ENDING.replace("`results.json`", "<code>results.json</code>")
FIRST_RELEASE = {  # which sealed nothing
    "report.md": f"# One gradient\n\n{ENDING}\n\n{CREDIT}\n",
    "report.html": f"<main>\n<p>{IN_HTML}</p>\n</main>\n</html>\n",
    "results.json": json.dumps(RECORD),
    "report_figures/contours-2.svg": '<svg><path style="fill: #fffffe"/></svg>',
}


def output(run, pages=("report", "guide")):
    pages = [f"{name}.{kind}" for name in pages for kind in ("md", "html")]
    texts = dict.fromkeys([*pages, f"report_figures/{run}.svg"], run)
    return texts | {"results.json": json.dumps(RECORD | {"run": run})}


def put(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.is_file() and path.read_text()
        for path in folder.rglob("*")
    }


def refused(folder, name):
    before = contents(folder)
    with pytest.raises(FileExistsError, match=f"{name} is in the way"):
        replace_output(folder, output("new"))
    return contents(folder) == before


@pytest.mark.parametrize("first_release", [False, True])
def test_our_own_output_is_replaced(tmp_path, first_release):
    if first_release:
        put(tmp_path, FIRST_RELEASE)
    else:
        replace_output(tmp_path, output("old"))
    replace_output(tmp_path, output("new"))
    assert set(contents(tmp_path)) == {*output("new"), "report_figures"}
    assert all("new" in (tmp_path / name).read_text() for name in output("new"))


def test_it_is_still_ours_with_a_file_gone_and_other_line_endings(tmp_path):
    replace_output(tmp_path, output("old"))
    (tmp_path / "results.json").unlink()
    report = tmp_path / "report.md"
    report.write_bytes(report.read_bytes().replace(b"\n", b"\r\n"))
    replace_output(tmp_path, output("new"))
    assert report.read_text().startswith("new")


@pytest.mark.parametrize("after_a_run", [False, True])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("report.md", "My thesis"),
        ("report.md", FIRST_RELEASE["report.md"] + "My notes on it"),
        ("report.html", ""),
        ("guide.md", "My guide"),
        ("results.json", '{"version": 1, "passed": true}'),
        ("results.json", "[1, 2"),
        ("report_figures/cost.svg", "<svg/>"),
    ],
)
def test_a_users_file_is_never_replaced(tmp_path, name, text, after_a_run):
    if after_a_run:
        replace_output(tmp_path, output("old"))
    put(tmp_path, {name: text})
    assert refused(tmp_path, Path(name).name)


def test_an_edited_report_and_a_copied_figure_are_the_users(tmp_path):
    replace_output(tmp_path, output("old"))
    figures = tmp_path / "report_figures"
    put(figures, {"keep.svg": (figures / "old.svg").read_text()})
    assert refused(tmp_path, "keep.svg")
    put(tmp_path, {"report.md": "Note\n" + (tmp_path / "report.md").read_text()})
    assert refused(tmp_path, "report.md")


def test_a_run_with_fewer_pages_leaves_none_stale_and_none_of_the_users_missing(tmp_path):
    replace_output(tmp_path, output("old"))
    put(tmp_path, {"models.md": "My models"})
    replace_output(tmp_path, new := output("new", pages=["report"]))
    assert set(contents(tmp_path)) == {*new, "report_figures", "models.md"}
    assert (tmp_path / "models.md").read_text() == "My models"


def test_a_file_with_the_name_of_a_page_is_refused_before_the_study_starts(cli):
    put(Path("results"), {"models.md": "My models"})
    assert cli("compare").output.startswith("Error: results/models.md is in the way")


def test_other_files_among_our_figures_stay(tmp_path):
    theirs = {"report_figures/photo.png": "mine", "report_figures/more/a.svg": "mine"}
    put(tmp_path / "theirs", theirs)
    assert refused(tmp_path / "theirs", "report_figures")
    replace_output(tmp_path / "ours", output("old"))
    put(tmp_path / "ours", theirs)
    replace_output(tmp_path / "ours", output("new"))
    assert theirs.items() <= contents(tmp_path / "ours").items()


@pytest.mark.parametrize("name", ["report.md", "report_figures"])
@pytest.mark.parametrize("leads_to", ["ours", "nowhere"])
def test_a_link_is_in_the_way(tmp_path, name, leads_to):
    replace_output(tmp_path / "ours", output("old"))
    (tmp_path / name).symlink_to(tmp_path / leads_to / name)
    assert refused(tmp_path, name)


def test_a_folder_in_the_way_is_refused_before_the_work_starts(cli):
    replace_output(Path("results"), output("old"))
    Path("results/report.html").unlink()
    put(Path("results"), {"report.html/mine.txt": "mine"})
    before, result = contents(Path("results")), cli("compare")
    assert result.exit_code == 2
    assert result.output.startswith("Error: results/report.html is in the way")
    assert contents(Path("results")) == before


@pytest.mark.parametrize("failing", range(12))
def test_a_failure_at_any_rename_leaves_the_old_set_whole(tmp_path, monkeypatch, failing):
    replace_output(tmp_path, output("old"))
    before, rename, calls = contents(tmp_path), Path.rename, iter(range(99))

    def unreliable(source, destination):
        if next(calls) == failing:
            raise PermissionError("in use")
        return rename(source, destination)

    monkeypatch.setattr(Path, "rename", unreliable)
    with pytest.raises(PermissionError):
        replace_output(tmp_path, output("new"))
    assert contents(tmp_path) == before
