"""An operator pays for the objects that it selects, not for those around them."""

from concurrent.futures import ThreadPoolExecutor

import psutil
from support.objects import config_map
from support.operators import RECORDER

from reconciler.local.control_plane import LocalControlPlane

UNRELATED, CHOSEN, BYTES_EACH = 20_000, 100, 1000
SOURCE = RECORDER.replace('("widgets")', '("configmaps", labels="chosen")').replace(
    '"spec"', '"data"'
)


def test_memory_follows_the_100_chosen_among_20_000_others(lab):
    def create(name, **metadata):
        obj = config_map(name, {"pad": "x" * BYTES_EACH}, **metadata)
        plane.client.request("POST", "/api/v1/namespaces/default/configmaps", obj)

    def start():
        runs = len(lab.records())
        operator = lab.run(SOURCE, "-n", "default", kubeconfig=plane.kubeconfig)
        lab.wait_for_records(runs + CHOSEN)
        return operator

    def memory(operator):
        return psutil.Process(operator.pid).memory_info().rss

    # A cluster of its own, which is far cheaper to throw away than to empty.
    with LocalControlPlane() as plane, ThreadPoolExecutor(4) as pool:
        for number in range(CHOSEN):
            create(f"chosen-{number}", labels={"chosen": "yes"})
        watcher = start()
        alone = memory(watcher)
        list(pool.map(create, (f"other-{number}" for number in range(UNRELATED))))
        create("last", labels={"chosen": "yes"})
        lab.wait_for_records(name="last")
        lister = start()

        for operator in (watcher, lister):
            assert memory(operator) - alone < UNRELATED * BYTES_EACH / 4
            assert operator.stop() == 0
    assert not [run for run in lab.records() if run["name"].startswith("other")]
