"""Waiting on a condition."""

import sys
import time
from collections.abc import Callable
from typing import TypeVar

from reconciler.errors import NotFound

T = TypeVar("T")


def eventually(check: Callable[[], T | None], *, timeout: float = 30.0) -> T:
    """Call `check` until it returns something true, and return that.

    A failed assertion, a missing key, index or object, and the use of a field that is still None
    all mean "not yet". A check made of assertions must end with `return True`.
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.01
    while True:
        failure: BaseException | None = None
        try:
            if result := check():
                return result
            outcome = f"returned {result!r}"
        except (AssertionError, LookupError, NotFound) as error:
            failure, outcome = error, f"raised {error!r}"
        except (AttributeError, TypeError) as error:
            if "'NoneType'" not in str(error):
                raise
            failure, outcome = error, f"raised {error!r}"
        except BaseException as error:
            if not _is_unmet_expectation(error):
                raise
            failure, outcome = error, f"raised {error!r}"
        if time.monotonic() >= deadline:
            raise AssertionError(f"After {timeout:g} s the check still {outcome}.") from failure
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)


def _is_unmet_expectation(error: BaseException) -> bool:
    """Whether `pytest.raises` or `pytest.warns` saw nothing, which is an assertion that failed.

    pytest reports that with the class that `pytest.fail` and a test's timeout use too. Those must
    end the wait at once, and only the message tells them apart.
    """
    pytest = sys.modules.get("pytest")
    is_from_pytest = pytest is not None and isinstance(error, pytest.fail.Exception)
    return is_from_pytest and str(error).startswith("DID NOT ")
