"""Backing up and restoring the local control plane's etcd."""

import os
import shutil
import signal
import tempfile
from pathlib import Path


def save_etcd(plane):
    """Open watches are not disturbed."""
    backup = Path(tempfile.mkdtemp(dir=plane.directory, prefix="backup-"))
    etcd = plane._running[plane._binaries.etcd]._process
    etcd.send_signal(signal.SIGSTOP)
    try:
        os.waitpid(etcd.pid, os.WUNTRACED)
        shutil.copytree(plane.directory / "etcd", backup, dirs_exist_ok=True)
    finally:
        etcd.send_signal(signal.SIGCONT)
    return backup


def restore_etcd(plane, backup):
    """Restart on the saved state. resourceVersions go back in time with it."""
    plane._kill(*plane._running)
    shutil.rmtree(plane.directory / "etcd")
    shutil.copytree(backup, plane.directory / "etcd")
    plane._start_etcd()
    plane.start_api_server()
