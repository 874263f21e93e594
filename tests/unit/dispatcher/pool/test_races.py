"""Two moments that are too brief to hit with real processes."""

from unittest.mock import Mock

from reconciler import wire
from reconciler.core.instructions import StartRun
from reconciler.dispatcher.pool.containment import GRACE, Containment
from reconciler.dispatcher.pool.pool import Pool


def test_a_run_that_ends_just_after_its_kill_leaves_no_blame_on_its_neighbour():
    hung, neighbour = (
        StartRun(wire.Run(number, "main", f"ns/{number}", 1), 0, at, timeout=50, mapped=None)
        for number, at in ((1, 0), (2, 100))
    )
    worker = Mock(runs={1: hung, 2: neighbour}, debugging=False, killed=False)
    engine = Mock()
    containment = Containment(engine, Mock(), Mock(), Mock(), sequential=False)
    containment.check(worker, 100)
    containment.cancelled(wire.Cancelled(1, "its stack"))
    assert containment.check(worker, 101 + GRACE)

    containment.finished(worker, worker.runs.pop(1), wire.Done(1, "timeout"))
    containment.died(worker, 104)

    engine.abandon.assert_called_once_with(2, 104)
    engine.worker_died.assert_not_called()


def test_a_worker_that_has_died_but_is_not_yet_removed_gets_no_seat():
    pool = Pool(Mock(workers=1), Mock(), Mock(), Mock(), Mock(), Mock())
    worker = Mock(seat=0, has_ended=True, **{"gone.is_set.return_value": False})
    pool._seat(worker)
    assert not pool.seats
