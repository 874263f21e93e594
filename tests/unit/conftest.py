"""What keeps this tier quick: time is virtual, and a test that asks for a control plane fails."""

import contextlib

import pytest
from support.virtual_time import VirtualTime

from reconciler.api.registry import unincluded_parts
from reconciler.local.control_plane import LocalControlPlane


def refuse(*_):
    pytest.fail("A unit test gets no control plane. Move it to tests/cluster.", pytrace=False)


@pytest.fixture(scope="session")
def control_plane():
    """`kube`, `lab`, `proxy` and the others all ask for this one."""
    refuse()


@pytest.fixture(autouse=True)
def _no_control_plane_of_its_own(monkeypatch):
    monkeypatch.setattr(LocalControlPlane, "start", refuse)


@pytest.fixture
def virtual_time():
    with contextlib.closing(VirtualTime()) as time:
        yield time


@pytest.fixture(autouse=True)
def no_part_outlives_its_test():
    yield
    unincluded_parts.clear()
