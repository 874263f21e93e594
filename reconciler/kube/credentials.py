"""The dispatcher's credentials: obtained by the login process, and kept fresh."""

import asyncio
import contextlib
import logging
import math
import os
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from subprocess import PIPE, Popen

import msgspec

from reconciler.errors import SetupError
from reconciler.kube.access import Access
from reconciler.kube.grant import Grant, Keyring, LoginRequest, Refusal

SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
LOGIN_TIMEOUT = 60.0
FILE_CHECK_PERIOD = 5.0
FIRST_LOGIN_PAUSE = 1.0
MAX_LOGIN_PAUSE = 30.0
MAX_RENEWAL_LEAD = 300.0

log = logging.getLogger("reconciler")


class Credentials:
    def __init__(self, kubeconfig: str | None, context: str | None, directory: Path) -> None:
        self._kubeconfig = kubeconfig
        self._context = context
        self._keyring = Keyring(directory)
        self._subscribers: list[Callable[[Access], None]] = []
        self._changing = asyncio.Lock()
        self._refreshing: asyncio.Task[None] | None = None
        self._renew_at = math.inf  # Wall clock, which goes on while a laptop sleeps.
        self._last_login = -math.inf
        self._login_pause = 0.0
        self._last_complaint = ""

    @property
    def access(self) -> Access:
        """The latest credentials. `load` comes first."""
        return self._access

    async def load(self) -> Access:
        grant = await _run_login(self._kubeconfig, self._context)
        self._access: Access = await asyncio.to_thread(self._keyring.access_for, grant)
        self._context = grant.context  # A later `kubectl config use-context` must not move us.
        self._adopt(grant)
        return self._access

    def subscribe(self, callback: Callable[[Access], None]) -> None:
        """Call back, on the loop, after every change."""
        self._subscribers.append(callback)

    async def refresh(self, rejected: Access) -> Access:
        """The best credentials there are after a 401, which may be the rejected ones."""
        if rejected == self._access:
            if self._refreshing is None or self._refreshing.done():
                self._refreshing = asyncio.create_task(self._replace(rejected))
            await asyncio.shield(self._refreshing)  # One caller's deadline is not everyone's.
        return self._access

    async def keep_fresh(self) -> None:
        while True:
            until_renewal = max(self._renew_at - time.time(), self._pause_left())
            await asyncio.sleep(min(FILE_CHECK_PERIOD, until_renewal))
            async with self._changing:
                await self._reread_files()
                if time.time() >= self._renew_at and not self._pause_left():
                    old_expiry = self._grant.expires_at or 0
                    await self._log_in_again()
                    if (self._grant.expires_at or 0) > max(old_expiry, time.time()):
                        self._login_pause = FIRST_LOGIN_PAUSE  # That was no wasted login.

    async def _replace(self, rejected: Access) -> None:
        async with self._changing:
            await self._reread_files()
            if rejected == self._access and not self._pause_left():
                await self._log_in_again()

    async def _reread_files(self) -> None:
        try:
            self._publish(await asyncio.to_thread(self._keyring.access_for, self._grant))
        except (SetupError, OSError) as error:
            self._complain(error)

    async def _log_in_again(self) -> None:
        if time.monotonic() - self._last_login > 2 * MAX_LOGIN_PAUSE:
            self._login_pause = 0
        try:
            grant = await _run_login(self._kubeconfig, self._context)
            if grant.access.server != self._access.server:
                raise SetupError("The kubeconfig now names another server. Restart to follow it.")
            access = await asyncio.to_thread(self._keyring.access_for, grant)
        except (SetupError, OSError) as error:
            self._complain(error)
        else:
            self._adopt(grant)
            self._publish(access)
        # Each login costs a process, so those that keep coming are spaced ever wider.
        self._last_login = time.monotonic()
        self._login_pause = min(max(2 * self._login_pause, FIRST_LOGIN_PAUSE), MAX_LOGIN_PAUSE)

    def _pause_left(self) -> float:
        return max(0, self._last_login + self._login_pause - time.monotonic())

    def _adopt(self, grant: Grant) -> None:
        self._grant: Grant = grant
        self._renew_at = math.inf
        if grant.expires_at is not None:
            lead = min((grant.expires_at - time.time()) / 2, MAX_RENEWAL_LEAD)
            self._renew_at = grant.expires_at - lead

    def _publish(self, access: Access) -> None:
        if access == self._access:
            return
        self._access = access
        self._last_complaint = ""
        log.debug("The credentials were renewed.")
        for callback in self._subscribers:
            try:
                callback(access)
            except Exception:  # The other subscribers still need them.
                log.exception("New credentials could not be passed on.")

    def _complain(self, error: Exception) -> None:
        if str(error) != self._last_complaint:
            self._last_complaint = str(error)
            log.warning("Keeping the old credentials. %s", error)


async def _run_login(kubeconfig: str | None, context: str | None) -> Grant:
    request = LoginRequest(kubeconfig, context, SERVICE_ACCOUNT, LOGIN_TIMEOUT)
    command = (sys.executable, "-P", "-m", "reconciler.kube.login")
    # Not through the loop: uvloop would then take SIGCHLD, which tells of dead workers.
    process = Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE, start_new_session=True)  # noqa: ASYNC220
    talk = asyncio.ensure_future(
        asyncio.to_thread(process.communicate, msgspec.json.encode(request))
    )
    try:
        async with asyncio.timeout(LOGIN_TIMEOUT):
            output, errors = await asyncio.shield(talk)
    except TimeoutError:
        raise SetupError(
            f"The login did not finish in {LOGIN_TIMEOUT:g} s. If the kubeconfig's exec plugin "
            "is waiting for you, log in with kubectl first."
        ) from None
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)  # The group, to reach the plugin too.
            await talk
    if process.returncode:
        last_words = errors.decode(errors="replace").strip().rpartition("\n")[2][:200]
        raise SetupError(
            f"The login process died ({last_words or f'status {process.returncode}'}). "
            "Check the memory limit, and that the kubernetes package imports."
        )
    result: Grant | Refusal = msgspec.json.decode(output.rpartition(b"\n")[2], type=Grant | Refusal)
    if isinstance(result, Refusal):
        raise SetupError(result.message)
    return result
