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
from reconciler.kube.auth.grant import Grant, Keyring, LoginRequest
from reconciler.log_once import LogOnce

SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
LOGIN_TIMEOUT = 60.0
FILE_CHECK_PERIOD = 5.0
FIRST_LOGIN_PAUSE = 1.0
MAX_LOGIN_PAUSE = 30.0
MAX_RENEWAL_LEAD = 300.0
ACCEPTED_AFTER = 5.0  # Credentials that met no 401 for this long are taken to have worked.

log = logging.getLogger("reconciler")


class _LoginBackoff:
    """Spaces out the logins that bring no working credentials, since each costs a process.

    The pause is a quarter of the time that the trouble has lasted. One that doubled would turn a
    plugin's lapse of a few seconds into a lost Lease.
    """

    def __init__(self) -> None:
        self._first = self._last = -math.inf

    def count_login(self) -> None:
        now = time.monotonic()
        if now - self._last > 2 * MAX_LOGIN_PAUSE + LOGIN_TIMEOUT:
            self._first = now  # This is new trouble.
        self._last = now

    def pause_left(self) -> float:
        if self._last == -math.inf:
            return 0
        pause = min(max((self._last - self._first) / 4, FIRST_LOGIN_PAUSE), MAX_LOGIN_PAUSE)
        return max(0, self._last + pause - time.monotonic())


class Credentials:
    """Logs in again ahead of expiry, at expiry and after a 401.

    Many plugins repeat a cached token until it expires. So no login for one of these reasons ever
    delays a login for another.
    """

    access: Access  # The latest credentials. `load` comes first.

    def __init__(self, kubeconfig: str | None, context: str | None, directory: Path) -> None:
        self._kubeconfig = kubeconfig
        self._context = context
        self._keyring = Keyring(directory)
        self._subscribers: list[Callable[[Access], None]] = []
        self._changing = asyncio.Lock()  # After `load`, only its holder replaces the credentials.
        self._refreshing: asyncio.Task[None] | None = None
        self._renew_at = math.inf  # Wall clock, which goes on while a laptop sleeps.
        self._replanned = asyncio.Event()
        self._after_expiry = _LoginBackoff()
        self._after_rejection = _LoginBackoff()
        self._in_use_since: float | None = None  # None once they have met a 401.
        self._warnings = LogOnce()

    async def load(self) -> Access:
        grant = await _run_login(self._kubeconfig, self._context)
        self.access = await asyncio.to_thread(self._keyring.access_for, grant)
        self._context = grant.context  # A later `kubectl config use-context` must not move us.
        self._grant: Grant = grant
        self._plan_renewal()
        return self.access

    def subscribe(self, callback: Callable[[Access], None]) -> None:
        """Call back, on the loop, after every change."""
        self._subscribers.append(callback)

    async def refresh(self, rejected: Access) -> Access:
        """The best credentials there are after a 401, which may be the rejected ones."""
        if rejected == self.access:
            if self._refreshing is None or self._refreshing.done():
                self._refreshing = asyncio.create_task(self._replace(rejected))
            await asyncio.shield(self._refreshing)  # One caller's deadline is not everyone's.
        return self.access

    async def keep_fresh(self) -> None:
        while True:
            self._replanned.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(FILE_CHECK_PERIOD, self._renew_at - time.time())):
                    await self._replanned.wait()
            async with self._changing:
                await self._reread_files()
                if time.time() >= self._renew_at:
                    old, started = self._grant, time.monotonic()
                    was_cached = await self._log_in_again() and self._grant == old
                    # A run that ended just after expiry would only hold up the one that counts.
                    self._plan_renewal(2 * (time.monotonic() - started) if was_cached else 0)

    async def _replace(self, rejected: Access) -> None:
        async with self._changing:
            await self._reread_files()
            if rejected != self.access:
                return
            since, self._in_use_since = self._in_use_since, None
            if since is not None and time.monotonic() - since > ACCEPTED_AFTER:
                self._after_rejection = _LoginBackoff()
            if not self._after_rejection.pause_left():
                old_expiry = self._grant.expires_at
                await self._log_in_again()
                self._after_rejection.count_login()
                if self._grant.expires_at != old_expiry:
                    self._plan_renewal()

    async def _reread_files(self) -> None:
        try:
            self._publish(await asyncio.to_thread(self._keyring.access_for, self._grant))
        except (SetupError, OSError) as error:
            self._warn(error)

    async def _log_in_again(self) -> bool:
        try:
            grant = await _run_login(self._kubeconfig, self._context)
            if grant.access.server != self.access.server:
                raise SetupError("The kubeconfig now names another server. Restart to follow it.")
            access = await asyncio.to_thread(self._keyring.access_for, grant)
        except (SetupError, OSError) as error:
            self._warn(error)
            return False
        self._grant = grant
        self._publish(access)
        return True

    def _plan_renewal(self, least_lead: float = 0) -> None:
        """Halfway to expiry each time, and at expiry itself once that is near."""
        now, expiry = time.time(), self._grant.expires_at
        expiry = math.inf if expiry is None else expiry
        if expiry <= now:
            self._after_expiry.count_login()
            self._renew_at = now + self._after_expiry.pause_left()
        else:
            self._after_expiry = _LoginBackoff()
            lead = min((expiry - now) / 2, MAX_RENEWAL_LEAD)
            self._renew_at = expiry - lead if lead >= max(least_lead, FIRST_LOGIN_PAUSE) else expiry
        self._replanned.set()

    def _publish(self, access: Access) -> None:
        if access == self.access:
            return
        self.access = access
        self._in_use_since = time.monotonic()
        self._warnings = LogOnce()
        log.debug("The credentials were renewed.")
        for callback in self._subscribers:
            try:
                callback(access)
            except Exception:  # The other subscribers still need them.
                log.exception("New credentials could not be passed on.")

    def _warn(self, error: Exception) -> None:
        if self._warnings.is_due(str(error)):
            log.warning("Keeping the old credentials. %s", error)


async def _run_login(kubeconfig: str | None, context: str | None) -> Grant:
    request = LoginRequest(kubeconfig, context, SERVICE_ACCOUNT, LOGIN_TIMEOUT)
    command = (sys.executable, "-P", "-m", "reconciler.kube.auth.login")
    # Not through the loop: uvloop would then take SIGCHLD, which tells of dead workers.
    process = Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE, start_new_session=True)  # noqa: ASYNC220
    sent = msgspec.json.encode(request)
    talk = asyncio.ensure_future(asyncio.to_thread(process.communicate, sent))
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
        last_line = errors.decode(errors="replace").strip().rpartition("\n")[2][:200]
        raise SetupError(
            f"The login process died ({last_line or f'status {process.returncode}'}). "
            "Check the memory limit, and that the installation is whole."
        )
    result = msgspec.json.decode(output.rpartition(b"\n")[2], type=Grant | str)
    if isinstance(result, Grant):
        return result
    raise SetupError(result)
