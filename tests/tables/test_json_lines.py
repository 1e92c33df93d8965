import gzip

import pytest

from minrisk.tables import json_lines

LINES = """\ufeff{"x": 1, "code": 123456789012345678901, "tags": ["a"]}

{"x": 1.234, "code": 123456789012345678902, "late": true}\r
{"x": "NA", "code": null, "day": "2024-01-31"}
"""


@pytest.mark.parametrize("name", ["table.jsonl", "table.ndjson.gz"])
@pytest.mark.parametrize("batch_rows", [1, 100])
def test_keys_and_types_may_vary_by_line(save_text, read_text_columns, monkeypatch, name, batch_rows):
    monkeypatch.setattr(json_lines, "BATCH_ROWS", batch_rows)
    path = save_text(gzip.compress(LINES.encode()) if name.endswith(".gz") else LINES, name)
    assert read_text_columns(path) == {
        "x": ["1", "1.234", "NA"],
        "code": ["123456789012345678901", "123456789012345678902", None],
        "tags": ['["a"]', None, None],
        "late": [None, "true", None],
        "day": [None, None, "2024-01-31"],
    }


def test_numbers_are_not_parsed_again(save_text, open_file):
    file = open_file(save_text(LINES, "table.jsonl"), decimal=",")
    rows = file.read_all()
    assert rows.row_numbers.tolist() == [1, 3, 4]
    assert file.parse_numbers(rows, [0])[0][:2].tolist() == [1, 1.234]


@pytest.mark.parametrize(
    "line", ['{"x": 2', "[1, 2]", '{"x": 1}, {"x": 2}', pytest.param("[" * 200_000, id="deep")]
)
def test_invalid_line_is_named(save_text, open_file, line):
    with pytest.raises(ValueError, match=r"Line 2 of .* is not a JSON object"):
        open_file(save_text(f'{{"x": 1}}\n{line}\n', "table.jsonl"))


@pytest.mark.parametrize("split_object", ['{"x": 1\n"y": 2}', '{"x": [1\n{"y": 2}]}'])
def test_an_object_on_two_lines_is_rejected_although_the_counts_match(save_text, open_file, split_object):
    with pytest.raises(ValueError, match=r"Line 1 of .* is not a JSON object"):
        open_file(save_text(f'{split_object}\n{{"x": 1}}, {{"x": 2}}\n', "table.jsonl"))
