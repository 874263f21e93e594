import logging
import random

import pytest
from support.memory_cluster import MemoryServer

from reconciler.dispatcher import clock


@pytest.fixture
def time(virtual_time, monkeypatch, caplog):
    """Virtual time as the dispatcher's clock, with the same jitter in every run."""
    monkeypatch.setattr(clock, "now", virtual_time.now)
    caplog.set_level(logging.INFO, "reconciler")
    state = random.getstate()
    random.seed(0)
    yield virtual_time
    random.setstate(state)


@pytest.fixture
def server():
    return MemoryServer()
