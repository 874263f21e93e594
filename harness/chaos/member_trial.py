"""The chaos test with member clusters that come, go and fail."""

import contextlib
import random
import re
import signal
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import psutil

from harness.chaos.member_story import MemberStory
from harness.chaos.trial import ChaosOptions
from harness.proxy.server import FaultProxy
from harness.usage import workers_of
from reconciler.local.control_plane import LocalControlPlane
from reconciler.manifests.member_secret import member_secret
from reconciler.testing.process import OperatorProcess

WORKLOAD = Path(__file__).with_name("member_workload.py")
MEAN_PAUSE = 6  # Seconds between faults, each of which lasts up to twice as long.
NOTICE_SECONDS = 10  # By then, every replica has seen that a Secret is back.
_LEASES = ["lease-duration=8", "renew-deadline=6", "retry-period=1"]

Heal = Callable[[], object]


class MemberTrial:
    def __init__(
        self, options: ChaosOptions, members: int, folder: Path, note: Callable[[str], None]
    ) -> None:
        self._options, self._folder, self._note = options, folder, note
        self._names = [f"m{number}" for number in range(members)]
        self._chance = random.Random(f"faults {options.seed}")
        self._replicas: dict[int, OperatorProcess] = {}
        self._struck: dict[str, tuple[float, Heal]] = {}  # By target, when and how it is healed.
        self._faults = 0

    def run(self) -> list[str]:
        """Returns the violations."""
        with contextlib.ExitStack() as stack:
            self._home = stack.enter_context(LocalControlPlane())
            self._planes = {name: stack.enter_context(LocalControlPlane()) for name in self._names}
            self._proxies = {
                name: stack.enter_context(contextlib.closing(FaultProxy(plane, self._folder)))
                for name, plane in self._planes.items()
            }
            clients = {name: plane.client for name, plane in self._planes.items()}
            story = self._story = MemberStory(
                self._home.client, clients, self._options.objects, self._options.seed
            )
            stack.callback(self._kill_all)
            for name in self._names:
                self._store_secret(name)
            for number in range(self._options.replicas):
                self._start(number)
            self._disturb()
            left = self._converge()
            story.delete_all()
            left = left or self._converge()
            ended = [
                f"Replica {it} ended by itself."
                for it, one in self._replicas.items()
                if not one.running
            ]
            self._note(
                f"{self._faults} faults, {story.edits} edits, {story.deletions_seen} deletions"
            )
            return [*story.violations, *left, *ended, *self._tracebacks()]

    def _kill_all(self) -> None:
        for replica in self._replicas.values():
            replica.kill()

    def _disturb(self) -> None:
        end = time.monotonic() + self._options.duration
        strike_at = look_at = time.monotonic() + 3
        while (now := time.monotonic()) < end or self._struck:
            for target, (due, heal) in list(self._struck.items()):
                if now >= due:
                    del self._struck[target]
                    heal()
            if strike_at <= now < end:
                strike_at = now + self._chance.uniform(0, 2 * MEAN_PAUSE)
                self._strike()
            if now >= look_at:
                look_at = now + 1
                self._story.look()
            self._story.edit()
            time.sleep(1 / self._options.edits_per_second)

    def _strike(self) -> None:
        chance = self._chance
        name, number = chance.choice(self._names), chance.randrange(self._options.replicas)
        proxy = self._proxies[name]
        of_member: dict[str, Callable[[], Heal]] = {
            "stall": lambda: proxy.on().hold().release,
            "slow down": lambda: proxy.on().before(lambda request: time.sleep(1)).release,
            "refuse the token of": lambda: proxy.on().answer(401).release,
            "forbid writes to": lambda: proxy.on("patch").answer(403).release,
            "drop the answers of": lambda: proxy.on("patch").drop_answer().release,
            "kill": partial(self._kill_member, name),
            "remove": partial(self._remove_secret, name),
            "spoil the Secret of": partial(self._spoil_secret, name),
        }
        of_replica: dict[str, Callable[[], Heal]] = {
            "kill the dispatcher of": partial(self._kill_replica, number),
            "kill a worker of": partial(self._kill_worker, number),
        }
        kind, seconds = chance.choice([*of_member, *of_replica]), chance.uniform(1, 2 * MEAN_PAUSE)
        target = name if kind in of_member else f"replica {number}"
        if target not in self._struck:
            self._note(f"{kind} {target}, for {seconds:.0f} s")
            self._struck[target] = time.monotonic() + seconds, (of_member | of_replica)[kind]()
            self._faults += 1

    def _kill_member(self, name: str) -> Heal:
        self._planes[name].stop_api_server()
        return self._planes[name].start_api_server

    def _remove_secret(self, name: str) -> Heal:
        def bring_back() -> None:
            self._store_secret(name)
            self._struck[name] = (
                time.monotonic() + NOTICE_SECONDS,
                partial(self._story.absent.discard, name),
            )

        self._story.absent.add(name)
        self._story.note_absence(name)
        self._home.client.delete("secrets", name)
        return bring_back

    def _spoil_secret(self, name: str) -> Heal:
        self._home.client.patch("secrets", name, {"stringData": {"kubeconfig": "spoilt"}})
        return partial(self._store_secret, name)

    def _store_secret(self, name: str) -> None:
        kubeconfig = str(self._proxies[name].kubeconfig)
        self._home.client.apply(member_secret(name, {"fleet": "true"}, kubeconfig, None))

    def _kill_replica(self, number: int) -> Heal:
        if not self._replicas[number].running:
            self._story.violations.append(f"Replica {number} ended by itself.")
        self._replicas[number].kill()
        return partial(self._start, number)

    def _kill_worker(self, number: int) -> Heal:
        with contextlib.suppress(psutil.Error):
            for worker in workers_of(psutil.Process(self._replicas[number].pid))[:1]:
                worker.send_signal(signal.SIGKILL)
        return lambda: None

    def _start(self, number: int) -> None:
        shards = self._options.replica_shards
        flags = [f"--replica-shards={shards}" if shards else "--leader-elect", "--workers=2"]
        flags += [
            f"--kubeconfig={self._home.kubeconfig}",
            *(f"--leader-elect-{it}" for it in _LEASES),
        ]
        log = self._folder / f"replica-{number}.log"
        self._replicas[number] = OperatorProcess(["run", str(WORKLOAD), *flags], log_file=log)

    def _converge(self) -> list[str]:
        started = time.monotonic()
        while (
            left := self._story.unfinished()
        ) and time.monotonic() < started + self._options.patience:
            time.sleep(0.5)
        self._note(f"{'Not quiet' if left else 'Quiet'} after {time.monotonic() - started:.0f} s")
        return left

    def _tracebacks(self) -> list[str]:
        logs = self._folder.glob("replica-*.log")
        return [
            f"{it.name} has a traceback." for it in logs if re.search("Traceback", it.read_text())
        ]
