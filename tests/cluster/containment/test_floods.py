"""Handlers that write or read a great deal."""

import re

from cluster.containment.containment_tools import OBEDIENT, converge, create, create_many

LISTS = """
    import asyncio
    from probe import record
    from reconciler import Operator

    app = Operator("test")

    @app.reconcile("widgets")
    async def widgets(obj, ctx):
        if obj["metadata"]["name"] == "lister":
            lists = await asyncio.gather(*(ctx.list("widgets") for _ in range(12)))
            record(sizes=[sum(len(one["spec"]["do"]) for one in found) for found in lists])
"""


def test_a_flood_of_stderr_ends_and_every_line_is_written_or_counted(lab, kube):
    operator = lab.run(OBEDIENT, "--workers", 1)
    create(kube, "loud", "subprocess.run('yes noise | head -n 2000000 >&2', shell=True)")
    create(kube, "quiet")
    converge(lab, ["loud", "quiet"], attempt=1)
    assert operator.stop() == 0
    dropped = re.findall(r"the log leaves out ([\d,]+) line", operator.log)
    written = operator.log.count("] noise\n")
    assert written < 200_000
    assert written + sum(int(one.replace(",", "")) for one in dropped) == 2_000_000


def test_a_worker_that_dies_in_a_flood_is_still_heard(lab, kube):
    operator = lab.run(OBEDIENT, "--workers", 1)
    create(kube, "loud", r"os.write(2, b'x' * 10**7 + b'\n' * 10**5 + b'the reason'); os._exit(3)")
    operator.wait_for_log(r"key=\S+/loud .*exited with status 3")
    assert operator.log.index("the reason") < operator.log.index("exited with status 3")
    assert max(map(len, operator.log.splitlines())) < 2**16 + 100


def test_many_long_lists_at_once_arrive_whole(lab, kube):
    create_many(kube, 30, "x" * 200_000)
    create(kube, "lister")
    lab.run(LISTS, "--workers", 1)
    assert lab.wait_for_records()[0]["sizes"] == [30 * 200_000] * 12
