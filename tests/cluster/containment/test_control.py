"""The control socket, and how a command finds it."""

import json
import socket

from support.processes import worker_pids

from cluster.containment.containment_tools import OBEDIENT


def refusal(finished):
    assert (finished.returncode, finished.stdout) == (1, "")
    assert finished.stderr.startswith("Error: ")
    assert "Traceback" not in finished.stderr
    return finished.stderr


def leave_stale_socket(path):
    path.parent.mkdir(exist_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
    return path


def test_without_a_dispatcher_each_mistake_has_its_own_message(temp, command):
    stale = leave_stale_socket(temp / "reconciler-killed" / "control")
    (temp / "notes").touch()
    for words in (["reload"], ["status"], ["top"], ["explain", "a", "b"], ["trigger", "a"]):
        assert f"No dispatcher of this user is running under {temp}" in refusal(command(*words))
    for path, message in [
        (stale, "its dispatcher has ended"),
        (temp / "absent", "There is no control socket"),
        (temp / "notes", "is not a socket"),
    ]:
        assert message in refusal(command("scale", 2, "--control", path))


def test_several_dispatchers_are_listed_and_one_can_be_picked(temp, start, command):
    chosen = leave_stale_socket(temp / "chosen")
    first, second = start(OBEDIENT, "--control", chosen), start(OBEDIENT)
    message = refusal(command("scale", 2))
    assert "2 dispatchers are running" in message
    assert f"process {first.pid}," in message
    assert f"process {second.pid}," in message

    intruder = start(OBEDIENT, "--control", chosen, wait=False)
    assert intruder.wait() == 1
    assert f"Another dispatcher listens on {chosen}" in intruder.log
    assert command("scale", 2, "--control", chosen).stdout == "Scaled to 2 workers.\n"
    assert (len(worker_pids(first)), len(worker_pids(second))) == (2, 1)
    assert first.stop() == 0
    assert not chosen.exists()


def test_the_socket_is_its_owners_alone_and_survives_bad_requests(temp, start):
    operator = start(OBEDIENT, "--control", temp / "chosen")
    (folder,) = temp.glob("reconciler-*")
    modes = [path.stat().st_mode & 0o777 for path in (folder, folder / "control", temp / "chosen")]
    assert modes == [0o700, 0o600, 0o600]

    for request in [
        b"\xff not JSON",
        b"[]",
        b'{"command": "dance", "arguments": {}}',
        b'{"command": "scale", "arguments": {}}',
        b'{"command": "scale", "arguments": {"workers": 0}}',
        b'{"command": "scale", "arguments": {"workers": "2"}}',
    ]:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(temp / "chosen"))
            connection.sendall(request + b"\n")
            with connection.makefile() as stream:
                assert json.loads(stream.readline()).keys() == {"error"}
    assert operator.stop() == 0
    assert "Traceback" not in operator.log
