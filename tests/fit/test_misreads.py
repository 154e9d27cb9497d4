"""Tables that could pass for something else: each is read rightly, or draws a question."""

import numpy as np
import pytest

from study.errors import BadInput
from study.fit.tables.table import load
from tests.fit.test_tables import cells, table, workbook

RANDOM = np.random.default_rng(0)
HOUSES = RANDOM.integers([40, 1, 100_000], [200, 7, 900_000], (24, 3)).tolist()
PRICES = [price for *_, price in HOUSES]


def german(first_cell):
    """The prices have points for thousands."""
    rows = [(first_cell(k), *house[:2], f"{house[2]:_}") for k, house in enumerate(HOUSES)]
    return table(rows, "first,area,rooms,price").replace(",", ";").replace("_", ".")


NUMBERINGS = {
    "months": lambda k: f"{k % 12 + 1:02}.{2023 + k // 12}",
    "months after years": lambda k: f"{2023 + k // 12}.{k % 12 + 1}",
    "sections": lambda k: f"{k // 11 + 1}.{k % 11 + 1}",
    "times": lambda k: f"{k:02}.45",
}


@pytest.mark.parametrize("numbering", NUMBERINGS.values(), ids=NUMBERINGS)
def test_a_numbering_settles_no_decimal_mark(read, numbering):
    with pytest.raises(BadInput, match="--decimal"):
        read(german(numbering))
    problem = read(german(numbering), decimal="comma")
    assert (cells(problem), [*problem.set_aside]) == (HOUSES, ["first"])
    assert read(german(numbering).replace(";1;", ";1,5;")).y.tolist() == PRICES


def test_only_a_column_that_is_used_settles_the_decimal_mark(read):
    text = german(lambda k: f"{250 + k}.75")
    assert read(text, "price", "first").y.tolist() == [price / 1000 for price in PRICES]
    with pytest.raises(BadInput, match="--decimal"):
        read(text, "price", "area,rooms")
    assert read(german(str), "rooms", "area").y.tolist() == [house[1] for house in HOUSES]


AREA, ROOMS, PRICE = np.sum(HOUSES, axis=0).tolist()
TOTALS = {
    "beside a ratio": [("World", AREA, ROOMS, PRICE, 2604.6)],
    "beside a mean": [("", AREA, 3.6, PRICE, 2604.6)],
    "in the target alone": [("h", 120, 3, PRICE, 2604.6)],
    "in most features": [("h", AREA, ROOMS, 500_000, sum(range(2000, 2024)))],
    "rounded": [("EU", round(AREA, -1), ROOMS, round(PRICE, -4), 2604.6)],
    "called a mean": [("Mean", AREA, ROOMS, PRICE, 2604.6)],
    "twice": [("World", AREA, ROOMS, PRICE, 2604.6)] * 2,
    "with a row of means": [("S", AREA, ROOMS, PRICE, 1), ("M", 120, 3.6, PRICE // 24, 1)],
}


@pytest.mark.parametrize("place", [0, 9, 24])
@pytest.mark.parametrize("totals", TOTALS.values(), ids=TOTALS)
def test_the_sum_of_the_others_is_never_fitted_unasked(read, totals, place):
    rows = [("h", *house, 2000 + k * 7 % 24) for k, house in enumerate(HOUSES)]
    text = table(rows[:place] + totals + rows[place:], "id,area,rooms,price,ratio")
    with pytest.raises(BadInput, match=rf"Lines? {place + 2}\b.*--summary"):
        read(text, "price")
    lines = range(place + 2, place + 2 + len(totals))
    assert read(text, "price", summary=lines).y.tolist() == PRICES


def test_a_total_on_top_and_statistics_below_do_not_hide_each_other(read):
    below = [("ka", *np.mean(HOUSES, axis=0)), ("ylin", *np.max(HOUSES, axis=0))]
    rows = [("World", AREA, ROOMS, PRICE), *(("h", *house) for house in HOUSES), *below]
    with pytest.raises(BadInput, match="Line 2 may sum up"):
        read(table(rows, "id,area,rooms,price"))


@pytest.mark.parametrize("target", [[0, 1] * 8 + [8], ["40%", "25%", "20%", "15%", "100%"]])
def test_a_total_of_small_numbers_stands_out_too(read, target):
    with pytest.raises(BadInput, match=f"Line {len(target) + 1} may sum up"):
        read(table([(k * k % 7, y) for k, y in enumerate(target)], "x,y"))


def test_unused_columns_keep_their_decimal_commas(read):
    rows = [(k % 7, k % 11, f"{k * k % 17},5") for k in range(60)]
    text = "x;y;z\n" + "".join(";".join(map(str, row)) + "\n" for row in rows)
    assert read(text, "y", "x").left_out == {}


@pytest.mark.parametrize("growth", [1.5, 2, 3])
def test_growth_is_no_total(read, growth):
    assert read(table([(k, round(growth**k)) for k in range(5, 30)], "x,y")).left_out == {}


def test_a_repeated_measurement_is_no_total(read):
    assert read(table([(k, 1.5 * 1e4 ** (k // 5)) for k in range(30)], "x,y")).left_out == {}


@pytest.mark.parametrize("label", ["All", "Total"])
def test_ratings_with_a_totals_label_draw_no_question(read, label):
    random = np.random.default_rng(1)
    for rows in [8, 12, 30] * 10:
        labels, marks = random.choice(["a", "b", label], rows), random.integers(1, 6, (rows, 3))
        assert read(table(np.column_stack([labels, marks]), "group,x,z,y")).left_out == {}


@pytest.mark.parametrize("comment", [(), ("",), ("nice",)])
@pytest.mark.parametrize("lost", range(3))
def test_a_row_with_too_few_cells_is_left_out(read, lost, comment):
    rows = [[*house, 2020, *comment] for house in HOUSES]
    del rows[7][lost]
    text = table(rows, "area,rooms,price,year" + ",comment" * len(comment))
    problem = read(text, "price", "area,rooms")
    assert (cells(problem), [*problem.left_out]) == (HOUSES[:7] + HOUSES[8:], [9])


@pytest.mark.parametrize("commented", [3, 20])
def test_a_row_may_stop_before_its_comment(read, commented):
    rows = [house + ["nice"] * (k < commented) for k, house in enumerate(HOUSES)]
    assert cells(read(table(rows, "area,rooms,price,comment"))) == HOUSES


def test_a_short_row_has_no_known_category(read):
    rows = [[*house, "ab"[k % 2], "ab"[k % 3 % 2]] for k, house in enumerate(HOUSES)]
    del rows[7][3]
    assert [*read(table(rows, "area,rooms,price,roof,wall"), "price", "roof").left_out] == [9]


def beside(notes):
    return [house + (notes[k] if k < 3 else [""] * len(notes[0])) for k, house in enumerate(HOUSES)]


@pytest.mark.parametrize("target", ["price", None])
def test_notes_beside_the_table_cost_no_rows(read, tmp_path, target):
    names = ["area", "rooms", "price", "", "note", "figure"]
    rows = beside([["", "north", 10], ["", "south", 20], ["", "Total", 30]])
    text, book = table(rows, ",".join(names)), workbook(tmp_path, [names, *rows])
    for problem in read(text, target), load(book, target):
        assert (cells(problem), [*problem.set_aside]) == (HOUSES, ["note", "figure"])
    assert len(read(text, "price", "area,figure").y) == 3


def test_a_mostly_empty_last_column_may_be_the_target(read):
    text = table(beside([[41], [198], [120]]), "area,rooms,price,bid")
    with pytest.raises(BadInput, match="--target"):
        read(text)
    assert (len(read(text, "bid").y), len(read(text, "price").y)) == (3, 24)


def test_gaps_that_add_up_to_most_rows_cost_a_column_instead(read):
    rows = np.array([[*house, house[0] ** 2] for house in HOUSES], object)
    rows[:5, 0], rows[5:11, 1], rows[11:18, 3] = "", "", ""
    problem = read(table(rows, "area,rooms,price,plot"), "price")
    assert (len(problem.y), [*problem.set_aside]) == (13, ["plot"])
