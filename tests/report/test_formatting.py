import pytest

from minrisk.report.formatting import format_cost, format_number, format_percent


@pytest.mark.parametrize(
    ("value", "reference", "expected"),
    [
        (0.012345, None, "0.0123"),
        (2.5, None, "2.5"),
        (1234567.8, None, "1,234,568"),
        (-5, None, "\N{MINUS SIGN}5"),
        (2e-9, None, "2e-09"),
        (0.5, 12, "0.5"),
        (-0.0001, 3, "0.00"),
    ],
)
def test_format_number(value, reference, expected):
    assert format_number(value, reference) == expected


@pytest.mark.parametrize(
    ("proportion", "expected"),
    [
        (0, "0%"),
        (1e-5, "<0.1%"),
        (0.034, "3.4%"),
        (0.5, "50%"),
        (0.996, "99.6%"),
        (0.9999, ">99.9%"),
        (1, "100%"),
    ],
)
def test_format_percent(proportion, expected):
    assert format_percent(proportion) == expected


@pytest.mark.parametrize(
    ("value", "unit", "expected"),
    [
        (5, None, "5"),
        (-5, "€", "\N{MINUS SIGN}€5"),
        (5, "US$", "US$5"),
        (5, "days", "5\N{NO-BREAK SPACE}days"),
    ],
)
def test_format_cost(value, unit, expected):
    assert format_cost(value, unit=unit) == expected
