"""What a handler writes is what the cluster stores."""

import base64
import re
import sys
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from support.objects import config_map, core_object, widget
from support.paths import ROOT
from support.rounds import ROUNDS

from cluster.triggers.trigger_tools import deployment
from reconciler import ApiError
from reconciler.testing import eventually

EVERY_CHARACTER = "".join(chr(n) for n in range(sys.maxunicode + 1) if not 0xD800 <= n <= 0xDFFF)
CONTROLS = "".join(map(chr, [*range(0x20), *range(0x7F, 0xA0), 0x2028, 0x2029, 0xFFFE, 0xFFFF]))

# What YAML, JSON or a JSON pointer gives a meaning to.
PIECES = [*CONTROLS, *'"\\/~ #:?&*!|>%@`-,[]{}\ufeff', "\n---\n", "<<", '":', "\\u0085", "null"]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=8).map("".join)


def write_in_every_way(ctx, name, content, annotations):
    """Each way fills a field of its own. Returns the fields' names."""
    made = ctx.create(widget(name, {"created": content}, annotations=annotations))
    ctx.apply(widget(name, {"applied": content}, annotations=annotations))
    ctx.patch(made, {"spec": {"merged": content}, "metadata": {"annotations": annotations}})
    ctx.patch(made, [{"op": "add", "path": "/spec/added", "value": content}])
    return ("created", "applied", "merged", "added")


@settings(
    max_examples=10 * ROUNDS,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(content=st.dictionaries(texts, texts, min_size=1, max_size=12), note=texts)
@example(content={piece: f"a {piece} b" for piece in PIECES}, note=CONTROLS)
@example(content={"k" * 1023: "a", CONTROLS * 20: "b", '":' * 600: '":' * 600}, note="")
def test_any_text_is_stored_as_given_by_every_kind_of_write(stage, ctx, content, note):
    name = f"{ctx.name}-text"
    try:
        fields = write_in_every_way(ctx, name, content, {"note": note})
        stored = stage.kube.get("widgets", name)
    finally:
        ctx.delete(ctx.get("widgets", name, live=True))
    assert stored["spec"] == dict.fromkeys(fields, content)
    assert stored["metadata"]["annotations"]["note"] == note
    ctx.set_status({"content": content})
    ctx.set_condition("Ready", True, "Done", note)
    ctx.flush_status()
    status = stage.kube.get("widgets", ctx.name)["status"]
    assert (status["content"], status["conditions"][0]["message"]) == (content, note)


def test_every_character_survives_an_apply_in_values_annotations_and_keys(stage, ctx):
    size = 60_000  # Annotations hold 256 KiB.
    for start in range(0, len(EVERY_CHARACTER), size):
        text = EVERY_CHARACTER[start : start + size]
        manifest = widget(f"{ctx.name}-all", {"keyed": {text: text}}, annotations={"a": text})
        stored = ctx.apply(manifest)
        is_exact = (stored["spec"], stored["metadata"]["annotations"]) == (
            manifest["spec"],
            {"a": text},
        )
        assert is_exact, f"from character {start}"
    ctx.delete(stored)


def test_the_readmes_mirror_copies_every_control_character(lab, kube):
    readme = (ROOT / "README.md").read_text()
    source = config_map("a", {"text": f"a {CONTROLS} b"}, labels={"mirror": "true"})
    source["binaryData"] = {"bytes": base64.b64encode(bytes(range(256))).decode()}
    kube.apply(source)
    lab.run(re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1])
    copy = eventually(lambda: kube.get("configmaps", "a-copy"))
    assert (copy["data"], copy["binaryData"]) == (source["data"], source["binaryData"])


def test_string_data_that_is_left_out_is_removed(stage, ctx):
    def stored():
        data = stage.kube.get("secrets", ctx.name)["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    ctx.apply(core_object("Secret", ctx.name, stringData={"old": "1"}))
    data = {"new": "bG9zdA==", "kept": "a2VwdA=="}
    secret = ctx.apply(core_object("Secret", ctx.name, data=data, stringData={"new": CONTROLS}))
    assert stored() == {"new": CONTROLS, "kept": "kept"}
    ctx.patch(secret, {"stringData": {"kept": None, "more": "é"}})
    assert stored() == {"new": CONTROLS, "more": "é"}


def test_none_is_absent_in_a_built_in_kind_and_null_in_a_custom_one(stage, ctx):
    manifest = deployment(ctx.name)
    manifest["spec"]["replicas"] = None
    ctx.apply(manifest)
    stage.kube.patch("deployments", ctx.name, {"spec": {"replicas": 5}})
    manifest["metadata"]["labels"] = {"another": "write"}
    assert ctx.apply(manifest)["spec"]["replicas"] == 5
    for number, write in enumerate((ctx.apply, ctx.create)):
        name = f"{ctx.name}-{number}"
        assert write(config_map(name, {"a": None, "b": ""}))["data"] == {"b": ""}
        custom = write(widget(name, {"a": None, "b": [None]}, labels={"a": None, "b": "c"}))
        assert custom["spec"] == {"a": None, "b": [None]}
        assert custom["metadata"]["labels"] == {"b": "c"}


def test_a_time_of_whole_seconds_is_stored_where_microseconds_are_required(ctx):
    noon = datetime(2026, 1, 2, 12, tzinfo=UTC)
    lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease"}
    lease |= {"metadata": {"name": ctx.name}, "spec": {"renewTime": noon}}
    assert ctx.create(lease)["spec"]["renewTime"] == "2026-01-02T12:00:00.000000Z"
    lease["spec"]["renewTime"] = noon.replace(tzinfo=timezone(timedelta(hours=1)))
    assert ctx.apply(lease)["spec"]["renewTime"] == "2026-01-02T11:00:00.000000Z"
    ctx.patch(lease, {"spec": {"acquireTime": "2026-01-02T12:00:00.5Z"}})
    patched = ctx.patch(lease, [{"op": "replace", "path": "/spec/renewTime", "value": noon}])
    assert patched["spec"] == {
        "acquireTime": "2026-01-02T12:00:00.500000Z",
        "renewTime": "2026-01-02T12:00:00.000000Z",
    }


@pytest.mark.parametrize("owned", [True, False])
def test_a_defaulted_field_that_blocks_an_apply_is_named_with_a_cure_that_works(ctx, owned):
    manifest = deployment(ctx.name)
    made = ctx.apply(manifest, owned=owned)
    manifest["spec"]["strategy"] = {"type": "Recreate"}
    advice = r"spec.strategy.rollingUpdate is not in this manifest.*defaulted by the server.*Patch"
    with pytest.raises(ApiError, match=advice) as failure:
        ctx.apply(manifest, owned=owned)
    assert (failure.value.status, failure.value.reason) == (422, "Invalid")
    ctx.patch(made, {"spec": {"strategy": {"type": "Recreate", "rollingUpdate": None}}})
    assert ctx.apply(manifest, owned=owned)["spec"]["strategy"] == {"type": "Recreate"}

    manifest["spec"]["strategy"]["rollingUpdate"] = {"maxSurge": 1}
    with pytest.raises(ApiError) as failure:
        ctx.apply(manifest, owned=owned)
    assert "defaulted" not in failure.value.message


def test_a_status_that_the_server_would_ignore_in_a_patch_is_refused(ctx):
    for changes in ({"status": {"a": 1}}, [{"op": "add", "path": "/status", "value": {}}]):
        with pytest.raises(ValueError, match=r"ignore the status in .*subresource='status'"):
            ctx.patch(ctx.own, changes)
