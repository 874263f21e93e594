import pytest

from unit.dispatcher.replicas.rig import Replicas


@pytest.fixture
def replicas(time, server):
    """Every test also shows that no key could run twice at once, and that no task failed."""
    replicas = Replicas(time, server)
    yield replicas
    assert replicas.violations == []
    assert [error for replica in replicas.all for error in replica.errors] == []
