import pytest

from unit.dispatcher.pool.rig import PoolRig


@pytest.fixture
def start(time):
    rigs = []
    yield lambda **options: rigs.append(PoolRig(time, **options)) or rigs[-1]
    assert not any(rig.crashes for rig in rigs)


@pytest.fixture
def rig(start):
    return start()
