import pytest

from reconciler.testing import eventually


@pytest.mark.parametrize("use", [lambda it: it.real, lambda it: [7][it - 7]], ids=["field", "sum"])
def test_a_value_that_is_still_none_means_not_yet(use):
    values = iter([None, None, 7])
    assert eventually(lambda: use(next(values))) == 7


def test_a_misspelled_attribute_fails_at_once():
    with pytest.raises(AttributeError):
        eventually(lambda: "text".phase)


def test_an_error_that_is_expected_and_not_raised_means_not_yet():
    texts = iter(["1", "2", "three"])

    def is_refused():
        with pytest.raises(ValueError, match="three"):
            int(next(texts))
        return True

    assert eventually(is_refused)
    assert next(texts, None) is None


def test_a_check_can_fail_the_test_at_once():
    with pytest.raises(pytest.fail.Exception, match="Hopeless"):
        eventually(lambda: pytest.fail("Hopeless"))
