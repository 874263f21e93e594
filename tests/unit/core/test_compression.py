"""Large kinds are kept compressed, and nobody but the cache can tell."""

import pytest

from reconciler import wire
from reconciler.core.cache import compression
from reconciler.core.engine import TIDY_SECONDS
from reconciler.core.pacing.jobs import finish
from reconciler.objects.packing import MAX_PACKED_BYTES
from unit.core.rig import MAPS, Rig, controller, entry, keys, watch

COUNT = 20


def config_map(number, version, text="same " * 200):
    body = {"data": {"text": text, "number": number}}
    return entry(f"ns/{number:02}", version, MAPS, body=body, labels={"odd": str(number % 2)})


@pytest.fixture
def rig(monkeypatch):
    monkeypatch.setattr(compression, "SMALL_KIND_BYTES", COUNT * 500)
    return Rig(controller(watch(MAPS)))


def relist(rig, version, entries):
    store = rig.store(MAPS)
    kept = rig.engine.feed.kept_of(store.number, entries)
    finish(rig.engine.feed.compress(store.number, list(kept.values()), len(kept)))
    rig.merge(store, version, kept.values())


def packed(rig):
    return keys(one for one in rig.store(MAPS).entries.values() if one.is_packed)


def test_a_list_is_compressed_and_reads_and_messages_are_as_without(rig):
    [run] = rig.sync(entry("ns/a", 1))
    relist(rig, 2, [config_map(number, 2) for number in range(COUNT)])
    assert len(packed(rig)) == COUNT
    answer = rig.list(run, MAPS, labels="odd=1")
    [sent] = wire.decode_for_worker(wire.encode([answer]))
    assert sent.entries == [config_map(number, 2) for number in range(1, COUNT, 2)]
    assert sent.size == answer.size


def test_a_relist_reuses_what_is_compressed(rig):
    rig.sync()
    relist(rig, 2, [config_map(number, 2) for number in range(COUNT)])
    before = dict(rig.store(MAPS).entries)
    relist(rig, 3, [config_map(number, 2) for number in range(COUNT)])
    assert all(rig.store(MAPS).entries[key] is one for key, one in before.items())


def test_a_small_kind_and_a_very_large_object_are_left_alone(rig):
    rig.sync()
    relist(rig, 2, [config_map(0, 2)])
    assert not packed(rig)
    relist(rig, 3, [config_map(0, 2), config_map(1, 3, "x" * MAX_PACKED_BYTES)])
    assert packed(rig) == ["ns/00"]


def test_what_events_bring_is_compressed_once_it_is_quiet(rig):
    rig.sync()
    for number in range(COUNT):
        rig.event(MAPS, "ADDED", config_map(number, 2 + number))
    rig.start(at=TIDY_SECONDS)
    assert not packed(rig)
    rig.event(MAPS, "MODIFIED", config_map(0, 100))
    rig.start(at=2 * TIDY_SECONDS)
    assert len(packed(rig)) == COUNT - 1
    rig.start(at=3 * TIDY_SECONDS)
    assert len(packed(rig)) == COUNT


def test_a_dictionary_goes_with_the_last_watch_of_its_kind(rig):
    rig.sync()
    relist(rig, 2, [config_map(number, 2) for number in range(COUNT)])
    rig.declare(controller())
    rig.start(at=TIDY_SECONDS)
    assert not rig.parts.compression.packers
