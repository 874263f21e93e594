import pytest

from reconciler import wire
from reconciler.objects.entry import MAX_OBJECT_BYTES, Parser
from reconciler.objects.filters import counts
from reconciler.objects.paths import path
from reconciler.objects.selectors import check_fields, labels_match, name_selector, parse_labels
from reconciler.wire.work import Reconcile
from unit.core.rig import PARSERS, WIDGETS, entry

PARSER = PARSERS[WIDGETS]


def raw(name, spec=b"1"):
    return b'{"metadata":{"name":"%s","labels":{"a":"[{"}},"spec":%s}' % (name, spec)


def test_managed_fields_are_dropped_and_the_type_is_added():
    body = entry("ns/a", 7, managedFields=[{"manager": "x"}]).decode()
    assert "managedFields" not in body["metadata"]
    assert (body["apiVersion"], body["kind"]) == ("example.com/v1", "Widget")


@pytest.mark.parametrize("reason", ["nested", "larger"])
def test_an_odd_object_fails_alone_and_by_name(reason):
    spec = (
        b"[" * 10_000 + b"]" * 10_000 if reason == "nested" else b'"%s"' % (b"x" * MAX_OBJECT_BYTES)
    )
    items = b",".join([raw(b"before"), raw(b"odd", spec), raw(b"after")])
    before, listed, after = PARSER.page(b'{"metadata":{},"items":[%s]}' % items).entries
    watched = PARSER.event(b'{"type":"ADDED","object":%s}' % raw(b"odd", spec)).entry
    assert before.decode()["spec"] == after.decode()["spec"] == 1
    for odd in (listed, watched):
        assert (odd.key, odd.labels()) == ("odd", {"a": "[{"})
        with pytest.raises(ValueError, match=reason):
            odd.decode()


@pytest.mark.parametrize("version", ["opaque", "9" * 30])
def test_a_version_that_is_no_64_bit_number_is_opaque_and_can_be_sent(version):
    run = wire.Run(1, "main", "ns/a", 1, Reconcile(entry("ns/a", version)))
    assert wire.decode_for_worker(wire.encode([run]))[0].entry.version < 0


@pytest.mark.parametrize(
    ("text", "values"),
    [("a.b[].c", [1, False]), ('a["x.y/z"]', [2]), ("a.b.c", []), ("missing[].c", [])],
)
def test_a_path_finds_every_value_and_skips_what_does_not_fit(text, values):
    assert path(text).values(b'{"a":{"b":[{"c":1},{},3,{"c":false}],"x.y/z":2}}') == values


@pytest.mark.parametrize("text", ["", ".a", "a.", "a..b", "a[0]", "[]", 'a["b', "a b", "a\1"])
def test_a_malformed_path_is_refused(text):
    with pytest.raises(ValueError, match="is not a path"):
        path(text)


def test_label_selectors_match_as_the_server_does():
    labels = {"a": "b", "n": "5", "e": ""}
    for selector in ("", "a==b", "x!=y", "a in (c, b),!x", "x notin (y)", "n>4", "e=", "a"):
        assert labels_match(selector, labels), selector
    for selector in ("a!=b", "x", "!a", "a=b,x=y", "n<5", "a>1", "x="):
        assert not labels_match(selector, labels), selector


@pytest.mark.parametrize("text", ["a=b,", "a in b", "=b", "a=b c", "a>x", "a=b&c=d"])
def test_a_malformed_label_selector_is_refused(text):
    with pytest.raises(ValueError, match="is not a label selector"):
        parse_labels(text)


def test_field_selectors_are_checked_and_names_in_them_are_escaped():
    assert name_selector("a,b=c") == r"metadata.name=a\,b\=c"
    check_fields(name_selector("a,b=c"))
    with pytest.raises(ValueError, match="is not a field selector"):
        check_fields("status.phase")


@pytest.mark.parametrize(
    ("on", "generation", "changes", "expected"),
    [
        ("any", 1, {}, True),
        ("generation", 1, {"body": {"status": 1}}, False),
        ("generation", 1, {"generation": 2}, True),
        ("generation", 1, {"deletionTimestamp": "now"}, True),
        ("generation", 0, {"body": {"status": 1}, "labels": {"a": "b"}}, False),
        ("generation", 0, {"body": {"data": 1}}, True),
        (("spec.a",), 1, {"body": {"spec": {"b": 1}}}, False),
        (("spec.a",), 1, {"body": {"spec": {"a": 0}}}, True),
    ],
)
def test_a_filter_counts_only_its_part_of_the_object(on, generation, changes, expected):
    old = entry("ns/a", 1, generation=generation)
    assert counts(on, old, entry("ns/a", 2, **{"generation": generation} | changes)) is expected


def test_long_selectors_are_read_whole_and_few_of_them_are_remembered():
    values = [f"uid-{number}" for number in range(20_000)]
    long = f"a=b,owner in ({','.join(values)}),!c"
    assert labels_match(long, {"a": "b", "owner": values[-1]})
    assert not labels_match(long, {"a": "b", "owner": "other"})
    first = parse_labels(long)
    for number in range(20):
        parse_labels(f"owner in ({','.join(values[number : number + 100])})")
    assert parse_labels(long) is not first


@pytest.mark.parametrize("selector", [",a", "a,", "a,,b", "a in (b,c", "a in b,c)"])
def test_an_empty_term_or_a_lone_bracket_is_refused(selector):
    with pytest.raises(ValueError, match="not a label selector"):
        parse_labels(selector)


def test_managed_fields_are_kept_for_our_applies_until_each_has_its_digest():
    def parsed(*managers):
        records = b",".join(b'{"manager":"%b","operation":"Apply"}' % one for one in managers)
        body = b'{"metadata":{"name":"a","managedFields":[%b]}}' % records
        return Parser(WIDGETS, "ours").object(body)

    assert not parsed(b"theirs").managed_fields()
    kept = parsed(b"ours", b"ours-scale")
    assert "managedFields" not in kept.decode()["metadata"]
    kept.note_applied((1,))
    assert kept.managed_fields()
    kept.note_applied((2,))
    assert not kept.managed_fields()
