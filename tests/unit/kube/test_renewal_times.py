"""When an exec plugin is rerun. The clock is simulated, so hours pass at once."""

import asyncio
import math
from types import SimpleNamespace

import pytest

from reconciler.errors import SetupError
from reconciler.kube.access import Access
from reconciler.kube.auth import credentials as credentials_module
from reconciler.kube.auth.credentials import Credentials
from reconciler.kube.auth.grant import Grant

HOUR = 3600
RETRY_PERIOD, REQUEST_TIMEOUT, RENEW_DEADLINE = 2, 4, 10  # Leader election's defaults.


class Plugin:
    """Repeats its token until that expires, or for `lapse` longer. A token is its own expiry."""

    def __init__(self, life, *, takes=0.5, lapse=0, says_when=True, down=(0, 0)):
        self.life, self.takes, self.lapse = life, takes, lapse
        self.says_when, self.down = says_when, down
        self.expiry = -math.inf
        self.runs = []

    async def run(self, kubeconfig, context):
        self.runs.append(now := asyncio.get_running_loop().time())
        is_down = self.down[0] <= now < self.down[1]
        if now >= self.expiry + self.lapse and not is_down:
            self.expiry = now + self.life
        await asyncio.sleep(self.takes)
        if is_down:
            raise SetupError("The identity provider is down.")
        access = Access(server="http://127.0.0.1:1", authorization=str(self.expiry))
        return Grant(access=access, expires_at=self.expiry if self.says_when else None)


@pytest.fixture
def simulate(virtual_time, monkeypatch, tmp_path):
    async def in_place(function, *arguments):
        return function(*arguments)

    def simulate(plugin, seconds, *, requests=True, server_ahead_by=0):
        """Renews a Lease all along. Returns the longest gap between renewals, and the 401s."""
        clock = virtual_time.now
        monkeypatch.setattr(
            credentials_module, "time", SimpleNamespace(time=clock, monotonic=clock)
        )
        monkeypatch.setattr(credentials_module, "_run_login", plugin.run)
        monkeypatch.setattr(asyncio, "to_thread", in_place)
        outcome = SimpleNamespace(gap=0, rejections=0)

        async def live():
            credentials = Credentials(None, None, tmp_path)
            await credentials.load()
            keeper = asyncio.create_task(credentials.keep_fresh())
            renewed_at = clock()
            while (tried_at := clock()) < seconds:
                outcome.gap = max(outcome.gap, tried_at - renewed_at)
                if tried_at + server_ahead_by < float(credentials.access.authorization):
                    renewed_at = tried_at
                elif requests:
                    outcome.rejections += 1
                    refresh = asyncio.create_task(credentials.refresh(credentials.access))
                    await asyncio.wait([refresh], timeout=REQUEST_TIMEOUT)
                await asyncio.sleep(tried_at + RETRY_PERIOD - clock())
            assert not keeper.done()

        virtual_time.run(live())
        return outcome

    return simulate


@pytest.mark.parametrize("life", [20, 61, 900])
@pytest.mark.parametrize("takes", [0.3, 5])
def test_a_cached_token_is_replaced_as_it_expires_without_any_401(simulate, life, takes):
    plugin = Plugin(life, takes=takes)
    simulate(plugin, 3.5 * life, requests=False)
    for expiry in (life, 2 * life, 3 * life):
        assert any(expiry <= run < expiry + 0.01 for run in plugin.runs)
    assert len(plugin.runs) <= 4 * 10


@pytest.mark.parametrize("life", [20, 61, 900])
@pytest.mark.parametrize("says_when", [True, False])
def test_an_expiry_costs_one_401_at_most(simulate, life, says_when):
    outcome = simulate(Plugin(life, says_when=says_when), 10.5 * life)
    assert outcome.rejections <= 10 and outcome.gap < 2 * RETRY_PERIOD + 0.1


@pytest.mark.parametrize(
    ("trouble", "server_ahead_by"),
    [({"takes": 6}, 0), ({"lapse": 4}, 0), ({"down": (500, 904)}, 0), ({}, 4)],
    ids=["slow", "hands out an expired token", "down until after expiry", "clocks differ"],
)
@pytest.mark.parametrize("life", [900, 901])
def test_a_short_lapse_loses_no_lease(simulate, life, trouble, server_ahead_by):
    outcome = simulate(Plugin(life, **trouble), HOUR, server_ahead_by=server_ahead_by)
    assert outcome.rejections and outcome.gap < RENEW_DEADLINE - 1


def test_a_token_that_is_always_new_is_replaced_ahead_of_expiry(simulate):
    plugin = Plugin(900, lapse=-math.inf)
    plugin.expiry = 0
    assert simulate(plugin, HOUR - 10).rejections == 0
    assert [round(run) for run in plugin.runs] == list(range(0, HOUR, 600))


@pytest.mark.parametrize(
    ("plugin", "server_ahead_by"),
    [(Plugin(-1), 0), (Plugin(10, down=(1, HOUR)), 0), (Plugin(0, says_when=False), HOUR)],
    ids=["always expired", "down for good", "always new and always rejected"],
)
def test_logins_in_vain_thin_out(simulate, plugin, server_ahead_by):
    simulate(plugin, HOUR, server_ahead_by=server_ahead_by)
    assert 10 <= len([run for run in plugin.runs if run > HOUR - 600]) <= 41
