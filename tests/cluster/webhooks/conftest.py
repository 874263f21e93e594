import pytest
from support.versioned import Things, plane  # noqa: F401


@pytest.fixture
def things(plane, run_operator, tmp_path, namespace):  # noqa: F811
    """`things(stored)` installs and starts the operator."""
    group = f"{namespace.replace('-', '')}.example.com"
    return lambda stored: Things(plane, run_operator, tmp_path, group, stored)
