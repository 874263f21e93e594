"""The blocking and the async driver treat an operation alike."""

import asyncio

import pytest

from reconciler.kube.steps import drive, drive_async


def drive_on_a_loop(perform, context, steps):
    async def perform_async(context, step):
        return perform(context, step)

    return asyncio.run(drive_async(perform_async, context, steps))


pytestmark = pytest.mark.parametrize("driver", [drive, drive_on_a_loop])


def test_each_step_gets_its_result(driver):
    def operation():
        return [(yield "a"), (yield "b")]

    assert driver(dict.get, {"a": 1, "b": 2}, operation()) == [1, 2]


def test_a_failed_step_raises_inside_the_operation(driver):
    def operation():
        try:
            yield "missing"
        except KeyError:
            yield "also missing"

    with pytest.raises(KeyError, match="also missing"):
        driver(dict.__getitem__, {}, operation())
