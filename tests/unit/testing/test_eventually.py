import pytest

from reconciler.testing import eventually


@pytest.mark.parametrize("use", [lambda it: it.real, lambda it: [7][it - 7]], ids=["field", "sum"])
def test_a_value_that_is_still_none_means_not_yet(use):
    values = iter([None, None, 7])
    assert eventually(lambda: use(next(values))) == 7


def test_a_misspelled_attribute_fails_at_once():
    with pytest.raises(AttributeError):
        eventually(lambda: "text".phase)
