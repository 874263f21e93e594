"""Keeps this tier quick: a test here that asks for a control plane fails."""

import pytest

from reconciler.local.control_plane import ControlPlane


def refuse(*_):
    pytest.fail("A unit test gets no control plane. Move it to tests/cluster.", pytrace=False)


@pytest.fixture(scope="session")
def control_plane():
    """`kube`, `lab`, `proxy` and the others all ask for this one."""
    refuse()


@pytest.fixture(autouse=True)
def _no_control_plane_of_its_own(monkeypatch):
    monkeypatch.setattr(ControlPlane, "start", refuse)
