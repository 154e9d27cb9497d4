"""Comments, headers that come again, and one table below another."""

import pytest

from study.errors import BadInput
from study.fit.tables.reader import ReadOptions
from study.fit.tables.table import load
from tests.fit.test_tables import BODY, CLEAN, ROWS, cells, workbook

NAMES = ["area", "rooms"]
SPACED = CLEAN.replace(",", " ")
OTHER = "year,rain,sun,wind\n2001,3.5,7,1\n2002,1.5,9,4\n2003,2.25,4,2\n2004,8,5,7\n2005,1,1,3\n"

COMMENTED = {
    "prose with numbers": ("# From 3 sites, 2 towns, 1 year\n#\n" + CLEAN, [1, 2]),
    "more than the first 200 lines": ("# 1, 2\n" * 300 + CLEAN, [*range(1, 301)]),
    "the last is the header": ("# Sold last year\n# " + SPACED, [1]),
    "a rule below the header": ("# " + SPACED.replace("price\n", "price\n# ---\n"), [2]),
    "no space after the sign": ("#Houses that we sold\n#See the notes below\n" + SPACED, [1, 2]),
    "a row that was struck out": (CLEAN.replace("950.0", "# 1,2,3\n950.0"), [3]),
    "a stray quote": ('# a 5" gauge\n' + CLEAN + "# end\n", [1, 8]),
}


@pytest.mark.parametrize("name", COMMENTED)
def test_comments_are_left_out_and_said(read, name):
    text, lines = COMMENTED[name]
    problem = read(text)
    assert (cells(problem), problem.feature_names) == (ROWS, NAMES)
    assert problem.left_out == dict.fromkeys(lines, "a comment")


@pytest.mark.parametrize("label", ["#{}", '"flat\n# {}"'])
def test_a_sign_in_a_cell_starts_no_comment(read, label):
    rows = "".join(f"{label.format(k)},{row}\n" for k, row in enumerate(BODY.split()))
    problem = read("#,area,rooms,price\n" + rows)
    assert (cells(problem), problem.feature_names, problem.left_out) == (ROWS, NAMES, {})


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@pytest.mark.parametrize("between", ["\n", "Weather\n", "\nWeather\n\n"])
def test_either_of_two_tables_can_be_picked(read, separator, between):
    text = (CLEAN + between + OTHER).replace(",", separator)
    for part in None, "all":
        with pytest.raises(BadInput, match=f"Line {7 + between.count(chr(10))} has other names"):
            read(text, part=part)
    first, second = (read(text, part=part) for part in "12")
    assert (cells(first), second.y.tolist()) == (ROWS, [1, 4, 2, 7, 3])
    assert len(first.left_out) == 6 + ("Weather" in between) == len(second.left_out)


@pytest.mark.parametrize("page", [CLEAN, "# " + SPACED, "Page\n" + CLEAN])
def test_pages_with_one_header_are_joined_only_when_asked(read, page):
    with pytest.raises(BadInput, match=r"repeats the header.*and so on to 50.*--part all"):
        read(page * 50)
    assert cells(read(page * 50, part="all")) == ROWS * 50
    assert cells(read(page * 50, part="49")) == ROWS


def test_a_header_of_years_that_comes_again_is_no_row(read):
    with pytest.raises(BadInput, match="Line 7 repeats the header"):
        read(("2021,2022,2023\n" + BODY) * 2, header=1)


def test_a_row_of_words_and_gaps_starts_no_table(read):
    rows = [f"Ann,Lee,{row}" for row in BODY.split()]
    rows.insert(3, "Bo,Kim,NA,absent,sick")
    text = "\n\n".join(["first,last,area,rooms,price", *rows])
    assert cells(read(text, missing=["absent", "sick"])) == ROWS


@pytest.mark.parametrize("part", ["0", "3", "last"])
def test_a_part_that_is_not_there(read, part):
    with pytest.raises(BadInput, match="from 1 to 2, or all"):
        read(CLEAN * 2, part=part)


def test_a_sheet_may_hold_two_tables(tmp_path):
    header = [*NAMES, "price"]
    path = workbook(tmp_path, [header, *ROWS, [], ["Later"], header, *ROWS[::-1]])
    with pytest.raises(BadInput, match="Line 9 repeats the header"):
        load(path)
    assert cells(load(path, options=ReadOptions(part="2"))) == ROWS[::-1]


def test_a_header_with_one_name_changed_starts_a_table_with_no_break(read):
    with pytest.raises(BadInput, match="Line 7 has other names"):
        read(CLEAN + CLEAN.replace("price", "rent"))
