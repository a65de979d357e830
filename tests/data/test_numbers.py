import numpy as np
import pytest

from rnnfast._data.options import ReadOptions
from rnnfast._data.tables import read_numbers

VALUES = [[1.5, -2], [30, 0.25], [5, 600]]


@pytest.fixture
def read(tmp_path):
    def read(text, columns=(), **options):
        (tmp_path / "t.csv").write_bytes(text.encode())
        return read_numbers(str(tmp_path / "t.csv"), ReadOptions(**options), columns)

    return read


@pytest.mark.parametrize(
    ("text", "has_header"),
    [
        ("a,b\n1.5,-2\n30,.25\n5,6e2\n", True),
        ("\ufeffa, b\r\n\r\n1.5, -2\r\n,\r\n30, .25\r\n5, 600", True),
        ("a;b\n1,5;-2\n30;0,25\n5;600\n", True),
        ('a,b\n"1,5",-2\n30,"0,25"\n5,600\n', True),
        ("Sales 2026\n\na\tb\n1.5\t-2\n30\t0.25\n5\t600\n", True),
        ("Sales,\n2026,\na,b,\n1.5,−2,\na,b,\n３０,0.25,\n5,600,\n", True),
        ("a b\n 1.5   -2\n30 0.25\n5 600\n", True),
        ("1,5;-2\n30;0,25\n5;600\n", False),
        ("Sales\n1.5|-2\n30|0.25\n5|600\n", False),
        ("# made in 2026\n1.5 -2\n30 0.25\n5 600\n", False),
    ],
)
def test_a_table_as_people_save_it(read, text, has_header):
    table = read(text)
    np.testing.assert_array_equal(table.values, VALUES)
    assert table.names == (["a", "b"] if has_header else ["column 0", "column 1"])


def test_text_and_ids_are_left_out_with_a_warning(read):
    text = ",ID,name,a,b\n0,7,x 1 2 3,1.5,-2\n1,8,y 4 5 6,30,.25\n2,9,z 7 8 9,5,600\n"
    with pytest.warns(UserWarning, match="column 0, ID, name"):
        np.testing.assert_array_equal(read(text).values, VALUES)
    table = read(text, ["A", 4], id_column="id")
    np.testing.assert_array_equal(table.values, VALUES)
    assert table.ids == ["7", "8", "9"]


@pytest.mark.parametrize(
    "text",
    [
        "a\tb\n0\t1.5\t-2\n1\t30\t.25\n2\t5\t600\n",
        "     a    b\n0  1.5   -2\n1   30  .25\n2    5  600\n",
        "# id a b\n7 1.5 -2\n3 30 .25\n9 5 600\n",
        "at,a,b\n1200 4500 3300 Elm,1.5,-2\n1000 2000 3000 High,30,.25\n100 200 300 Low,5,600\n",
        "day;a;b\n01.01.2020;1,5;-2\n02.01.2020;30;0,25\n03.01.2020;5;600\n",
        "name,a,b\nx,1.5,-2\ny,30,.25\nz,5,600\nTotal,36.51,199.4\n",
    ],
)
def test_what_is_not_data_is_left_out(read, text):
    with pytest.warns(UserWarning, match="left out"):
        table = read(text)
    assert (table.values.tolist(), table.names) == (VALUES, ["a", "b"])


def test_an_unnamed_row_of_totals_is_left_out(read):
    with pytest.warns(UserWarning, match="line 6 is a row of totals"):
        assert read("a,b\n1,2\n3,4\n5,6\n7,8\n16,20\n").values.shape == (4, 2)


def test_a_header_of_numbers(read):
    with pytest.warns(UserWarning, match="numbered columns"):
        assert read("0,1\n4,5.5\n0,1\n").values.tolist() == [[4, 5.5], [0, 1]]
    assert len(read("0,1,2\n4,5,6\n", header=False).values) == 2
    years = "GDP,in USD\ncountry,2019,2020\nx,4,5\ny,6,7\n"
    assert read(years, [2020], header=True).values.tolist() == [[5], [7]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n3,\n5,6\n", "line 3 has '' in b"),
        ("a,b\n1,2\n3,NaN\n5,6\n", "line 3 has 'NaN' in b"),
        ("a,b\n1,2\n3\n5,6\n", "line 3 has '' in b"),
        ("a,b\n1,\n3,4\n5,6\n", "line 2 has '' in b"),
        ("1,\n3,4\n5,6\n", "line 1 has ''"),
        ("a,b\n1,2\n3,4,5\n5,6\n", "line 3 has 3 fields"),
        ("a,b\n1,$2\n3,$4\n", r"line 2 has '\$2' in b"),
        ('a,b\n1,"2,500"\n3,4\n', "thousands or decimals"),
        ("a,b\n1,1e999\n3,4\n", "too large"),
        ("price\n1,5\n2,25\n", "or 1 with decimal commas"),
        ("n,x,y\nbob,,\nann,1,2\nkim,3,4\n", "line 2 has '' in x"),
        ("bob,NA,NA\nann,1,2\nkim,3,4\n", "line 1 has 'NA'"),
        ("bob,,\nann,1,2\nkim,3,4\n", "line 1 has ''"),
        ("a,b\n$5,$6\n1,2\n3,4\n", "line 2 has"),
        ("a,b\n1\n1,2\n3,4\n", "line 2 has"),
        ("a;b\n1.234;2,5\n900;4,5\n", "one decimal mark"),
        ("a,b\n", "no rows of numbers"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*left out")
def test_a_fault_is_named(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)
