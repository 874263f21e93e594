"""The figures that `reconciler status` and `top` show."""

from reconciler.cli.views.top import quantile
from reconciler.text import span


def test_quantiles_are_interpolated_within_their_bucket():
    assert quantile([1, 2, 4], [0, 10, 10, 0], 0.5) == 2
    assert quantile([1, 2, 4], [0, 10, 10, 0], 0.75) == 3
    assert quantile([1, 2, 4], [0, 0, 0, 5], 0.5) == 4


def test_durations_are_rounded_before_their_unit_is_chosen():
    seconds = [0.00012, 0.0251, 0.9996, 12.4, 59.7, 3599.9, 200_000]
    assert list(map(span, seconds)) == ["0.1ms", "25ms", "1.0s", "12s", "1m0s", "1h0m", "2d7h"]
