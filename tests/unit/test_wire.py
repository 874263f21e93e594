"""The messages between the dispatcher and its workers."""

from reconciler import wire
from reconciler.objects.entry import Entry
from reconciler.objects.resource import ResourceType


def test_an_undecodable_message_spares_the_rest_of_its_frame():
    resource = ResourceType("example.com", "v1", "widgets", "Widget", namespaced=True)
    bad = wire.Track(4, resource, Entry("ns/a", "uid", 1, "7", False, b"{}"), "any")
    before, after = wire.UnknownWrite(3, resource), wire.Done(4, "success")
    worker, messages = wire.decode_for_dispatcher(wire.encode((9, [before, bad, 17, after])))
    first, track, number, last = messages
    assert (worker, first, last) == (9, before, after)
    assert (track.kind, track.number, number.kind) == ("Track", 4, "unknown")
