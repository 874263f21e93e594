"""Resizing and reloading a running operator."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

from support.objects import gadget
from support.processes import worker_pids

from cluster.containment.containment_tools import (
    OBEDIENT,
    assert_in_order,
    converge,
    create,
    create_many,
    edit,
)
from reconciler.testing import eventually

SECOND = OBEDIENT.replace('"first"', '"second"')

GADGETS = """
    @app.reconcile("gadgets")
    def gadgets(obj, ctx):
        record(at="gadget")
"""


def test_two_workers_to_four_a_reload_then_one_keeps_order_without_a_list(
    lab, kube, proxy, start, command
):
    operator = start(OBEDIENT, "--workers", 2, kubeconfig=proxy.kubeconfig)
    names = create_many(kube, 24, "time.sleep(0.2)")
    converge(lab, names)
    lists = len(proxy.requests("list"))
    enough = threading.Event()

    def keep_editing():
        size = 0
        while not enough.wait(0.1):
            size += 1
            edit(kube, names, size=size)
        return size

    def reshape(*arguments, workers):
        finished = command(*arguments)
        assert finished.returncode == 0, finished.stderr
        pids = set(worker_pids(operator))
        assert len(pids) == workers
        earlier = len(lab.records())
        eventually(lambda: {run["pid"] for run in lab.records()[earlier:]} == pids)
        return pids

    with ThreadPoolExecutor() as threads:
        editing = threads.submit(keep_editing)
        try:
            two = set(worker_pids(operator))
            four = reshape("scale", 4, workers=4)
            lab.write(SECOND)
            reloaded = reshape("reload", workers=4)
            one = reshape("scale", 1, workers=1)
        finally:
            enough.set()
    converge(lab, names, size=editing.result(), version="second")
    assert operator.stop() == 0

    assert two < four
    assert not four & reloaded
    assert one < reloaded
    assert_in_order(lab, names)
    assert len(lab.records(at="begin")) == len(lab.records(at="end", attempt=1))
    assert len(proxy.requests("list")) == lists > 0


def test_the_reload_flag_follows_imported_files_also_after_a_failure(lab, kube):
    lab.write('VERSION = "first"', "helper.py")
    operator = lab.run(OBEDIENT + "    from helper import VERSION\n", "--reload")
    create(kube, "a")
    converge(lab, ["a"], version="first")
    lab.write('VERSION = "again"', "helper.py")  # Of the same size.
    converge(lab, ["a"], version="again")

    (lab.directory / "added").mkdir()
    lab.write("VERSION = (", "added/module.py")
    lab.write("from added.module import VERSION", "helper.py")
    operator.wait_for_log(r"The reload failed(.*\n)+.*SyntaxError")
    lab.write('VERSION = "mended"', "added/module.py")
    converge(lab, ["a"], version="mended")
    assert operator.stop() == 0


def test_a_reload_that_fails_leaves_the_old_code_running_and_says_why(lab, kube, start, command):
    operator = start(OBEDIENT)
    workers = worker_pids(operator)
    create(kube, "a")
    lifespan = (
        "    @app.lifespan\n    def life():\n        raise OSError('no database')\n        yield"
    )
    unmappable = """
    from reconciler import Watch
    app.reconcile("gadgets", name="g", watches=[Watch("widgets", to="bare")])(widgets)
    """
    for size, (ending, reason) in enumerate(
        [
            ("    def broken(:", "SyntaxError"),
            ("    os._exit(7)", "exited with status 7 while importing"),
            (lifespan, "OSError: no database"),
            (unmappable, "Write it as namespace/name"),
        ]
    ):
        lab.write(SECOND + ending)
        finished = command("reload")
        assert finished.returncode == 1
        assert reason in finished.stderr
        operator.wait_for_log(reason)
        edit(kube, ["a"], size=size)
        converge(lab, ["a"], size=size, version="first")
        eventually(lambda: worker_pids(operator) == workers)

    lab.write(SECOND + GADGETS)
    assert "Run `reconciler reload` first" in command("scale", 2).stderr
    eventually(lambda: worker_pids(operator) == workers)
    assert operator.stop() == 0


def test_new_declarations_list_only_new_watches_and_never_serve_beside_the_old(lab, kube, proxy):
    kube.create(gadget("g"))
    operator = lab.run(OBEDIENT, kubeconfig=proxy.kubeconfig)
    create(kube, "slow", "gate()")
    (old,) = lab.gate().wait_for_arrivals()
    ready = "    @app.lifespan\n    def life():\n        record(at='ready')\n        yield\n"
    lab.write(SECOND + GADGETS + ready)
    operator.send_signal(signal.SIGHUP)
    lab.wait_for_records(at="ready")
    operator.wait_for_log("The declarations changed")
    lab.gate().open()
    (added,) = lab.wait_for_records(at="gadget")
    converge(lab, ["slow"], version="second")
    assert lab.records(at="end", pid=old["pid"])[0]["time"] < added["time"]

    proxy.watch("gadgets")
    lab.write(OBEDIENT.replace('"first"', '"third"'))
    operator.send_signal(signal.SIGHUP)
    converge(lab, ["slow"], version="third")
    kube.create(gadget("unseen"))
    edit(kube, ["slow"], size=1)
    converge(lab, ["slow"], size=1)
    assert operator.stop() == 0
    assert len(lab.records(at="gadget")) == 1
    assert len(proxy.requests("list", "widgets")) == len(proxy.requests("list", "gadgets")) == 1
