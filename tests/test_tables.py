"""The form of a table does not matter."""

import pytest

from build_c.errors import UsageError
from build_c.tables import Row, read_lines, read_rows, read_table, read_text


@pytest.fixture
def cells(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return [row.cells for row in read_rows(tmp_path / "table.csv")]

    return read


@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r", "utf-16")])
@pytest.mark.parametrize("separator", [",", ", ", ";", "\t", "|"])
def test_every_way_of_saving_gives_the_same_cells(cells, separator, newline, encoding):
    rows = [["name", "label"], ["café au lait.jpg", "3"], ["b.jpg", "4"]]
    assert cells(newline.join(separator.join(row) for row in rows), encoding) == rows


@pytest.mark.parametrize("name", ["猫.jpg", "😀", "ß_1", "x±1", "RésNet – naïve"])
def test_a_short_file_keeps_its_letters(cells, name):
    western = ["cp1252"] if max(name) < "猫" else []
    for encoding in ("utf-8", "utf-8-sig", "utf-16", *western):
        assert cells(f"{name}\n", encoding) == [[name]]


def test_a_decimal_comma_is_not_a_separator(cells):
    assert cells("a;0,5;0,1\nb;0,25;0,2\n") == [["a", "0,5", "0,1"], ["b", "0,25", "0,2"]]


def test_a_list_keeps_the_spaces_and_the_odd_comma_in_its_names(cells):
    names = ["my cat 1.jpg", "my cat 2.jpg", "cats, two.jpg", "dog.jpg"]
    assert cells("\n".join(names)) == [[name] for name in names]
    assert cells('"a, b.jpg"\n"c, d.jpg"\n') == [["a, b.jpg"], ["c, d.jpg"]]


def test_rows_know_their_line_and_empty_ones_are_dropped(tmp_path):
    (tmp_path / "t.csv").write_text('sep=;\nResults, final;;\n\n;;\n"two\nlines";b;\nc;;d\n')
    assert read_rows(tmp_path / "t.csv") == [
        Row(2, ["Results, final"]),
        Row(5, ["two\nlines", "b"]),
        Row(7, ["c", "", "d"]),
    ]


def test_an_empty_file_has_no_rows(cells):
    assert cells("") == []


def test_what_is_no_table_is_refused(tmp_path):
    path = tmp_path / "book.xlsx"
    with pytest.raises(UsageError, match="no file"):
        read_rows(path)
    path.write_bytes(b"PK\3\4\0\0\0" + bytes(range(256)))
    with pytest.raises(UsageError, match="save it as CSV"):
        read_rows(path)
    path.write_text('a,b\nc,"never closed\nd,e\n')
    with pytest.raises(UsageError, match="line 2"):
        read_rows(path)
    path.write_text("a,b\n" * 300_000)
    with pytest.raises(UsageError, match="limit of 1 MB"):
        read_text(path, 1_000_000)


@pytest.mark.parametrize(
    ("text", "title", "header"),
    [
        ("3,road\n7,traffic light", (), []),
        ("3 road\n# a comment\n7 traffic light", (), []),
        ("My values;;\n;;\nValues;Class\n3;road\nValues;Class\n7;traffic light", ("My values",), ["Values", "Class"]),
        ("Survey,2024\nWert,Klasse\n3,road\n7,traffic light", ("Survey 2024",), ["Wert", "Klasse"]),
    ],
)
def test_the_header_is_the_line_of_words_above_the_items(text, title, header, tmp_path):
    (tmp_path / "t.csv").write_text(text)
    table = read_table(tmp_path / "t.csv", ["value", "class"], str.isdecimal)
    assert (table.title, table.header) == (title, header)
    assert [column.cells for column in table.columns()] == [["3", "7"], ["road", "traffic light"]]


def test_a_column_is_known_by_its_heading_or_content_or_else_we_ask(tmp_path):
    (tmp_path / "t.csv").write_text("row,old,Values\n0,4,3\n1,9,7")
    table = read_table(tmp_path / "t.csv", ["value"], str.isdecimal)

    def chosen(*filters):
        return table.select_column(table.columns(), *filters, what="values", advice="say which").name

    assert chosen(lambda column: column.is_headed(["class"]), lambda column: column.is_headed(["value"])) == "Values"
    assert chosen(lambda column: column.counts_rows()) == "row"
    with pytest.raises(UsageError, match=r"old, Values.*say which"):
        chosen(lambda column: not column.counts_rows())


def test_a_line_keeps_its_commas(tmp_path):
    (tmp_path / "t.txt").write_text('# templates\na {}, a pet,,\n\n"a ""{}"", drawn"\n')
    assert read_lines(tmp_path / "t.txt") == ["a {}, a pet", 'a "{}", drawn']
