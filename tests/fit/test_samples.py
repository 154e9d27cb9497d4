"""Small files in samples/, as people save them. They are model-written and model-labelled."""

from pathlib import Path

import pytest

from study.errors import BadInput
from study.fit.tables.reader import ReadOptions
from study.fit.tables.table import load

SAMPLES = Path(__file__).parent / "samples"

# The rows that are fitted, the target, and the lines that are left out.
READ = {
    "booleans.csv": (5, "y", []),
    "comma_in_a_note.xlsx": (4, "y", []),
    "comment_block.txt": (6, "column 4", [1, 2, 3, 4]),
    "excel_unicode_text.txt": (20, "price", []),
    "firm_called_total.csv": (6, "profit", []),
    "late_target.csv": (500, "y", [*range(2, 252)]),
    "list_cell_x1000.csv": (4, "y", []),
    "mean_sd_rows.csv": (4, "sales", [6, 7, 8, 9]),
    "noise.csv": (25, "y", []),
    "notes_beside.csv": (24, "price", []),
    "row_counter.csv": (30, "gas", []),
    "short_row.csv": (19, "year", [9]),
    "subtotals.csv": (4, "sales", [4, 7, 8]),
    "summer.csv": (7, "rain", []),
    "two_totals.csv": (4, "sales", [4, 7]),
    "units_row.csv": (12, "Age", [2]),
}
# What the message says, the options that answer it, and the rows that are then fitted.
ASKED = {
    "german_month_thousands.csv": ("--decimal", {"decimal": "comma"}, None),
    "missing_code.csv": ("--missing -200", {"missing": ["-200"]}, None),
    "repeated_header.csv": ("Line 8 repeats the header", {"part": "all"}, 10),
    "two_tables.csv": ("Line 10 .* a second table", {"part": "1"}, 6),
    "unlabelled_sum_and_mean.csv": ("Line 22 .* --summary", {"summary": [22]}, 20),
    "world_row_with_ratio.csv": ("Line 2 .* --summary", {"summary": [2]}, None),
    "year_header.csv": ("--header 1", {"header": 1}, None),
    "zip_thousands.csv": ("--decimal", {"decimal": "point", "summary": [0]}, None),
}
REFUSED = {
    "formulas_never_computed.xlsx": "never computed",
    "split_decimals.csv": "Line 2 has numbers beyond the last name",
    "stray_quote.tsv": "Line 3 opens a quote",
}


def test_every_sample_is_tried():
    assert sorted(path.name for path in SAMPLES.iterdir()) == sorted([*READ, *ASKED, *REFUSED])


@pytest.mark.parametrize("name", READ)
def test_read_as_it_is(name):
    problem = load(SAMPLES / name)
    assert (len(problem.y), problem.target_name, [*problem.left_out]) == READ[name]


@pytest.mark.parametrize("name", ASKED)
def test_the_flag_that_a_question_names_answers_it(name):
    message, options, rows = ASKED[name]
    with pytest.raises(BadInput, match=message):
        load(SAMPLES / name)
    problem = load(SAMPLES / name, options=ReadOptions(**options))
    lines = [line for line in (SAMPLES / name).read_text().splitlines() if line]
    assert len(problem.y) == len(lines) - 1 - len(problem.left_out)
    assert rows in (None, len(problem.y))


@pytest.mark.parametrize("name", REFUSED)
def test_refused_with_the_cause(name):
    with pytest.raises(BadInput, match=REFUSED[name]):
        load(SAMPLES / name)


def test_months_and_years_are_fitted_apart_from_the_command_line(cli):
    for part, market in ("1", "on 6 rows"), ("2", "on 3 rows"):
        result = cli("compare", SAMPLES / "two_tables.csv", "--target", "market", "--part", part)
        assert (result.exit_code, market in result.output) == (0, True)
