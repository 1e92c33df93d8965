"""The search for the header of a cost file, which need not name any class."""

from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest

from minrisk.tables.header import HeaderMatch, TextRows, get_spelling_key


def find_cost_header(labels: Sequence[str], rows: TextRows) -> HeaderMatch:
    """Return the row above the column of true `labels`.

    That is the first such row that names several labels, or else the last that holds only headings.
    """
    label_keys = set(map(get_spelling_key, labels))
    keys = [list(map(get_spelling_key, row)) for row in rows]
    columns = list(zip_longest(*keys, fillvalue=""))
    filled_counts = [sum(key != "" for key in row) for row in keys]
    if not any(filled_counts):
        return HeaderMatch()

    def count_true_labels(row_index: int) -> int:
        # A column of a data table repeats its labels, and a column of true labels does not.
        counts = (
            Counter(column[row_index + 1 :])
            for column in columns
            if column[row_index] not in label_keys and not resembles_cost(str(column[row_index]))
        )
        return max((sum(count[key] == 1 for key in label_keys & count.keys()) for count in counts), default=0)

    def score_row(row_index: int) -> tuple[int, int, bool, int]:
        true_label_count = count_true_labels(row_index)
        named_label_count = len(label_keys.intersection(keys[row_index]))
        if named_label_count > 1:
            return true_label_count, named_label_count, True, -row_index
        headings = [str(key) for key in keys[row_index] if key != "" and key not in label_keys]
        is_distinct = len(set(keys[row_index]) - {""}) == filled_counts[row_index] > 1
        is_header = is_distinct and not any(map(resembles_cost, headings))
        return true_label_count, 0, is_header, row_index if true_label_count else -row_index

    row_index = max(filter(filled_counts.__getitem__, range(len(rows))), key=score_row)
    width = len(rows[row_index])
    return HeaderMatch(
        matched_name_count=sum(score_row(row_index)[:2]),
        has_several_cells=width > 1,
        same_width_row_count=sum(len(row) == width for row in rows),
        filled_cell_count=filled_counts[row_index],
        row_index=row_index,
    )


def resembles_cost(text: str) -> bool:
    """Return whether a cell is a number or an expression, rather than a heading or empty."""
    return "*" in text or (any(map(str.isdigit, text)) and not any(map(str.isalpha, text)))
