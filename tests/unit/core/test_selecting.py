"""`All` and `SelectedBy`, and the waits of `backoff=`."""

import random

import pytest

from reconciler.core.cache.indexes import IndexName
from reconciler.core.pacing.jobs import STEP
from reconciler.objects.selectors import Requirement, as_text, labels_match, requirements_of
from reconciler.routes import ToKey, ToSelecting
from reconciler.wire import Wrote
from unit.core.rig import MAPS, SECRETS, WIDGETS, Rig, controller, entry, keys, watch

SELECTED = ToSelecting("spec.selector")


def selecting(key, selector, version=1):
    return entry(key, version, body={"spec": {"selector": selector}})


def started(route, *widgets, **options):
    rig = Rig(controller(watch(MAPS, route, **options)), slots=10_000)
    rig.end(rig.sync(*widgets))
    return rig


def woken(rig, event, version, key="ns/m", **labels):
    rig.event(MAPS, event, entry(key, version, MAPS, labels=labels))
    return keys(rig.drain())


def test_a_change_wakes_exactly_the_keys_whose_selector_matches_its_old_or_new_labels():
    chance = random.Random(1)

    def labels():
        return {name: chance.choice("xyz") for name in chance.sample("abcd", chance.randint(0, 3))}

    def selector():
        operators = chance.choices(
            ["In", "NotIn", "Exists", "DoesNotExist"], k=chance.randint(0, 2)
        )
        expressions = [
            {"key": chance.choice("abcd"), "operator": operator}
            | ({"values": chance.sample("xyz", 2)} if "In" in operator else {})
            for operator in operators
        ]
        return chance.choice([labels(), {"matchLabels": labels(), "matchExpressions": expressions}])

    selectors = {f"ns/{number}": selector() for number in range(60)}
    rig = started(
        SELECTED, selecting("other/a", {}), *map(selecting, selectors, selectors.values())
    )
    states = []
    for version in range(2, 300, 2):
        key = chance.choice(list(selectors))
        selectors[key] = selector()
        rig.event(WIDGETS, "MODIFIED", selecting(key, selectors[key], version))
        rig.drain()
        states = [*states[-1:], labels()]
        texts = {key: as_text(requirements_of(one)) for key, one in selectors.items()}
        expected = [key for key in texts if any(labels_match(texts[key], one) for one in states)]
        assert woken(rig, "MODIFIED", version + 1, **states[-1]) == sorted(expected)
    for key in [*selectors, "other/a"]:
        rig.event(WIDGETS, "DELETED", entry(key, 1000))
    assert not rig.store(WIDGETS).index(IndexName(SELECTED.path, True, True)).root.branches


def test_an_event_tries_no_selector_that_cannot_match(monkeypatch):
    def one(number):
        never = [{"key": "paused", "operator": "DoesNotExist"}]
        labels = {"app": "same", f"id-{number % 2}": str(number)}
        return selecting(f"ns/{number}", {"matchLabels": labels, "matchExpressions": never})

    rig, tried = started(SELECTED, *map(one, range(500))), []
    monkeypatch.setattr(Requirement, "holds", lambda *_: tried.append(1) or True)
    assert woken(rig, "ADDED", 2, app="same", **{"id-1": "7"}) == ["ns/7"] and len(tried) == 1


@pytest.mark.parametrize(
    "bad",
    [
        "a=b",
        {"a": 1},
        {"matchLabels": []} | {"matchExpressions": {"a": "b"}},
        {"matchExpressions": [{"key": "a", "operator": "In"}]},
        {"matchExpressions": [{"key": "a", "operator": ["In"]}, None]},
    ],
)
def test_a_bad_selector_spoils_only_its_own_key_and_is_named(bad):
    rig = started(SELECTED, selecting("ns/bad", bad), selecting("ns/good", {}), entry("ns/none", 1))
    assert woken(rig, "ADDED", 2, a="b") == ["ns/good"]
    [warning] = rig.warnings
    assert "spec.selector of ns/bad selects nothing" in warning


def test_a_filter_lets_through_only_the_labels_that_change_the_match():
    rig = started(SELECTED, selecting("ns/a", {"a": "1"}), on=("data",))
    assert woken(rig, "ADDED", 2, a="1") == ["ns/a"]
    assert woken(rig, "MODIFIED", 3, a="1", b="1") == []
    assert woken(rig, "MODIFIED", 4, a="2") == ["ns/a"]


def test_all_wakes_a_namespace_in_shared_steps_but_not_the_key_that_wrote():
    many = [entry(f"ns/{number}", 1) for number in range(3 * STEP)]
    rig = started(ToSelecting(), entry("other/a", 1), *many)
    for version in range(2, 50):
        rig.event(MAPS, "ADDED", entry(f"ns/m{version}", version, MAPS))
    assert rig.parts.jobs.waiting == 1
    writer, *others = rig.start()
    assert keys([writer, *rig.end(others)]) == keys(many)
    rig.report(Wrote(writer.id, MAPS, entry("ns/new", 50, MAPS), 0))
    rig.end([writer])
    assert woken(rig, "ADDED", 50, "ns/new") == keys(others)


def test_all_wakes_every_key_of_an_aggregate():
    rig = Rig(controller(watch(MAPS, ToSelecting()), watch(SECRETS, ToKey("a")), mode="aggregate"))
    rig.end(rig.sync())
    rig.engine.enqueue("main", "b", rig.now)
    rig.drain()
    assert woken(rig, "ADDED", 2) == ["a", "b"]


def test_a_controllers_own_backoff_doubles_from_its_first_wait_to_its_longest():
    rig = Rig(controller(backoff=(2, 5)))
    runs = rig.sync(entry("ns/a", 1))
    for wait in (2, 4, 5, 5):
        rig.end(runs, "error")
        assert not rig.start(at=rig.now + wait - 0.25)
        runs = rig.start(at=rig.now + 0.25)
        assert runs
