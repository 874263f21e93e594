"""No test in this tier can have a control plane."""

import pytest

from reconciler.local.control_plane import LocalControlPlane


@pytest.mark.parametrize("fixture", ["control_plane", "kube", "lab", "proxy"])
def test_asking_for_a_control_plane_fails(request, fixture):
    with pytest.raises(pytest.fail.Exception, match="Move it to tests/cluster"):
        request.getfixturevalue(fixture)


def test_starting_a_control_plane_fails():
    with pytest.raises(pytest.fail.Exception, match="Move it to tests/cluster"):
        LocalControlPlane().start()
