import pytest
from fleet import Fleet


@pytest.fixture
def fleet(lab, kube, run_operator):
    return Fleet(lab, kube, run_operator)
