"""Mappings that keep failing, and namespaces that leave or are slow."""

from support.objects import config_map
from test_changing_namespaces import TENANTS, choose
from test_related_objects import Wakes
from test_tracking import BUNDLES, bundle
from trigger_tools import new_namespace

from reconciler.testing import eventually


def test_a_state_that_cannot_be_mapped_holds_back_no_later_one(lab, kube):
    wakes = Wakes(lab, kube, 'watches=[Watch("configmaps", to=named_in_data)]')

    # The function can never map the first state, yet the object is heard again once it is mended.
    kube.create(config_map("malformed", {"four": "b"}))
    wakes.operator.wait_for_log("KeyError")
    kube.patch("configmaps", "malformed", {"data": {"for": "b"}})
    lab.wait_for_records(2, name="b")
    kube.delete("configmaps", "malformed")
    lab.wait_for_records(3, name="b")


def test_a_mapping_to_a_name_without_its_namespace_is_reported_once(lab, kube):
    to = 'lambda obj, ctx: ["a", "b", ctx.key]'
    wakes = Wakes(lab, kube, f'watches=[Watch("configmaps", to={to})]')
    kube.create(config_map("b"))
    lab.wait_for_records(2, name="b")
    wakes.operator.wait_for_log(r"'a', which is no key.*namespace/name")
    assert wakes.operator.log.count("which is no key") == 1


def test_a_removed_namespace_frees_what_its_keys_tracked(lab, kube, proxy, namespace):
    tenant = new_namespace(kube, "tenant", tenant=namespace)
    tenant.create(bundle("a", config_map("a")))
    flags = ("--namespace-selector", f"tenant={namespace}", "--resync-period", "1h")
    lab.run(BUNDLES, *flags, kubeconfig=proxy.kubeconfig)
    proxy.watch("configmaps")
    kube.patch("namespaces", tenant.namespace, {"metadata": {"labels": {"tenant": None}}})
    eventually(lambda: not proxy.watches(tenant.namespace), timeout=20)


def test_a_slow_added_namespace_is_reported(lab, kube, proxy, namespace):
    proxy.on("list", "-slow").hold()
    source, flags = TENANTS.replace("HOME", namespace), ("--cache-sync-timeout", "3s")
    operator = lab.run(source, *flags, kubeconfig=proxy.kubeconfig, scoped=False)
    choose(kube, [f"{namespace}-slow"])
    operator.wait_for_log(r"Still listing widgets\S* in \S+-slow")
