import asyncio
import signal
import subprocess
import sys

import uvloop

from reconciler.process.signals import on_signal

ROUNDS = 500

# Each SIGTERM follows a SIGCHLD at another distance, and is answered before the next round.
SENDER = f"""
import os, signal, time
for step in range({ROUNDS}):
    os.kill(os.getppid(), signal.SIGCHLD)
    until = time.perf_counter() + step % 100 / 1e6
    while time.perf_counter() < until:
        pass
    os.kill(os.getppid(), signal.SIGTERM)
    os.read(0, 100)
"""


def test_a_signal_that_follows_another_closely_counts_once():
    async def count_calls():
        calls = []

        def answer():
            calls.append(None)
            sender.stdin.write(b"x")

        with on_signal(signal.SIGCHLD, lambda: None), on_signal(signal.SIGTERM, answer):
            command = [sys.executable, "-c", SENDER]
            with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0) as sender:  # noqa: ASYNC220
                await asyncio.to_thread(sender.wait)
        return len(calls)

    earlier = signal.getsignal(signal.SIGTERM)
    assert uvloop.run(count_calls()) == ROUNDS
    assert signal.getsignal(signal.SIGTERM) == earlier
