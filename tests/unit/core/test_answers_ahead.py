"""What a key read in its last run is answered with its next, within bounds."""

from reconciler.core.controllers.base import MAX_READS_AHEAD
from reconciler.core.pacing.jobs import STEP
from reconciler.core.running.reading import MAX_BYTES_AHEAD
from reconciler.routes import ToOwner
from reconciler.wire import Get, List, Unchanged, Wrote
from unit.core.rig import MAPS, WIDGETS, Rig, controller, entry, keys, watch


def started(*maps, **options):
    rig = Rig(controller(watch(MAPS, ToOwner()), **options))
    [run] = rig.sync(entry("ns/a", 1))
    rig.relist(MAPS, 2, *maps)
    return rig, run


def next_run(rig, run, **done):
    rig.end([run], "requeue", **done)
    [run] = rig.start()
    return run


def versions(run):
    return {question: [one.version for one in answer.entries] for question, answer in run.ahead}


def test_gets_and_short_lists_are_answered_as_they_are_now_with_the_keys_own_writes():
    rig, run = started(entry("ns/m", 2, MAPS), entry("ns/child", 2, MAPS, owner="a"))
    assert not run.ahead
    rig.get(run, MAPS, "ns/m")
    rig.get(run, MAPS, "ns/absent")
    rig.list(run, MAPS, namespace="ns", owner="ns/a")
    rig.event(MAPS, "MODIFIED", entry("ns/m", 3, MAPS))
    rig.report(Wrote(run.id, MAPS, entry("ns/child", 4, MAPS, owner="a"), 2))
    children = List(MAPS, "ns", owner="ns/a")
    expected = {Get(MAPS, "ns/m"): [3], Get(MAPS, "ns/absent"): [], children: [4]}
    run = next_run(rig, run)
    assert versions(run) == versions(next_run(rig, run)) == expected


def test_what_a_run_leaves_unread_is_not_sent_again():
    rig, run = started()
    for name in "abc":
        rig.get(run, MAPS, f"ns/{name}")
    run = next_run(rig, run)
    rig.get(run, MAPS, "ns/d")
    run = next_run(rig, run, unread=[1])
    assert [question.key for question, _ in run.ahead] == ["ns/a", "ns/c", "ns/d"]
    assert not next_run(rig, run, unread=[0, 1, 2]).ahead


def test_after_a_crash_the_answers_ahead_say_to_read_live():
    rig, run = started(entry("ns/m", 2, MAPS))
    rig.get(run, MAPS, "ns/m")
    rig.engine.abandon(next_run(rig, run).id, rig.now)
    [run] = rig.start(at=10)
    [(_, answer)] = run.ahead
    assert answer.live and answer.needs_list and not answer.entries


def test_they_are_bounded_in_number_and_in_bytes():
    large = {"data": "x" * (MAX_BYTES_AHEAD // 3)}
    rig, run = started(*(entry(f"ns/large{n}", 2, MAPS, body=large) for n in range(4)))
    for key in [f"ns/large{n}" for n in range(4)] + [f"ns/{n}" for n in range(100)]:
        rig.get(run, MAPS, key)
    run = next_run(rig, run)
    assert len(run.ahead) == MAX_READS_AHEAD - 2 and run.size < MAX_BYTES_AHEAD


def test_a_list_that_has_grown_long_is_left_for_the_run_to_ask():
    rig, run = started()
    rig.list(run, MAPS, labels="!hidden")
    rig.relist(MAPS, 3, *(entry(f"ns/{n}", 3, MAPS) for n in range(2 * STEP)))
    assert not next_run(rig, run).ahead


def test_an_apply_that_was_found_unchanged_is_remembered_for_that_version_alone():
    rig, run = started(entry("ns/m", 2, MAPS))
    rig.report(Unchanged(run.id, MAPS, "ns/m", 1, 111))
    rig.report(Unchanged(run.id, MAPS, "ns/m", 2, 222))
    assert rig.get(run, MAPS, "ns/m").entries[0].applied == (222,)


def test_resyncs_that_are_due_close_together_start_together():
    rig = Rig(controller(resync=1))
    for number, run in enumerate(rig.sync(*(entry(f"ns/{n}", 1) for n in range(50)))):
        rig.now = 0.01 + number / 1000
        rig.end([run])
    assert not rig.start(at=1.09)
    assert len(keys(rig.start(at=1.101))) == 50


def test_a_new_key_gets_the_answers_to_another_keys_reads_under_its_own_name():
    rig = Rig(controller(watch(MAPS)))
    [run] = rig.sync(entry("ns/web", 1))
    for name in ("web-page", "cobweb", "common"):
        rig.get(run, MAPS, f"ns/{name}")
    rig.list(run, MAPS, namespace="ns", owner="ns/web")
    rig.list(run, MAPS, labels="app=web")
    rig.end([run])
    rig.event(WIDGETS, "ADDED", entry("other/blog", 2))
    asked = [question for question, _ in rig.start()[0].ahead]
    gets = [Get(MAPS, f"other/{name}") for name in ("blog-page", "cobweb", "common")]
    assert asked == [*gets, List(MAPS, "other", owner="other/blog")]
