"""A long file, whose middle Arrow splits in blocks, gives the same result as a short file."""

import random

import pytest

from truecurve.io import ReadOptions, blocks, read_table, text

ROW_COUNT = 300
IRREGULAR_LINES = [
    "",
    "  ",
    ",,",
    " , ,",
    "# 1,2,3",
    "#7,8,9",
    "a,NA,1",
    "a,oops,1",
    "a,1",
    "a,1,2,3",
    "a, 1 ,2",
    "a,,",
    '"a,b",1,"2"',
    '"a\nb",1,2',
    '"5 inch,1,2',
    '6",1,2',
    'a,"1"5,2',
    ' "a,b",1',
    '"a""b",1,2',
    "a,1,2,",
]


def read_table_or_error(file):
    try:
        table = read_table(file, ["x", "y"], ReadOptions(drop_missing=True))
    except ValueError as error:
        return str(error).split("(")[0]
    return [column.to_dict() for column in table.columns], table.dropped, table.skipped_lines


@pytest.mark.parametrize("separator", ",\t ")
@pytest.mark.parametrize("irregular_line", IRREGULAR_LINES)
def test_result_is_independent_of_block_size(tmp_path, monkeypatch, irregular_line, separator):
    lines = ["id,x,y", *(f"r{row},{row},{row / 8}" for row in range(ROW_COUNT)), "The end"]
    lines.insert(random.Random(irregular_line + separator).randrange(50, 250), irregular_line)
    file = tmp_path / "data.csv"
    file.write_text("\n".join(lines).replace(",", separator))
    expected = read_table_or_error(file)
    for name, size in [("BLOCK_CHARACTERS", 200), ("HEAD_LINES", 10), ("EDGE_LINES", 5)]:
        monkeypatch.setattr(text, name, size)
    assert read_table_or_error(file) == expected


@pytest.mark.parametrize(
    "row_template", ["{0},{0}.5\n", '"{0}","{0}.5"\r\n', "{0};{0},5;\n", "  {0}   {0}.5\n"]
)
def test_arrow_splits_middle_of_long_file(tmp_path, monkeypatch, row_template):
    original, split_results = blocks._parse_block, []
    monkeypatch.setattr(
        blocks, "_parse_block", lambda *args: split_results.append(original(*args)) or split_results[-1]
    )
    rows = [row_template.format(number) for number in range(200_000)]
    (tmp_path / "a.csv").write_text("".join(["Title\n", *rows, "Total,1\n"]), newline="")
    x, y = read_table(tmp_path / "a.csv", ["1", "2"], ReadOptions(skip_footer=1, header=False)).columns
    assert (x.tolist(), (y - x).unique().tolist()) == (list(range(200_000)), [0.5])
    assert (x.index == x + 2).all()
    assert split_results
    assert None not in split_results


@pytest.mark.parametrize(
    "row_template", ["{0},{0}.5\n", '"{0}","{0}.5"\r\n', "{0};{0},5;\n", "  {0}   {0}.5\n"]
)
def test_error_in_long_file_names_line(tmp_path, row_template):
    rows = [row_template.format(number) for number in range(200_000)]
    rows[150_000] = row_template.format("oops")
    (tmp_path / "a.csv").write_text("".join(rows), newline="")
    with pytest.raises(ValueError, match="'oops' at line 150001"):
        read_table(tmp_path / "a.csv", ["1", "2"], ReadOptions(header=False))


@pytest.mark.parametrize(
    ("common_cell", "last_cell", "message"), [("1", "1.234", "ambiguous"), ("0,5", "1.5", "has a point")]
)
def test_decimal_separator_in_last_row_is_validated(tmp_path, common_cell, last_cell, message):
    (tmp_path / "a.csv").write_text("x;y\n" + f"1;{common_cell}\n" * 5000 + f"1;{last_cell}\n")
    with pytest.raises(ValueError, match=f"line 5002.*{message}"):
        read_table(tmp_path / "a.csv", ["x", "y"])
