"""The comparison notices each kind of break, and lets each kind of addition pass."""

import click
import msgspec
import pytest
from released import records
from released.command_surface import describe_command
from released.comparison import assert_keeps_every_release, breaks
from released.python_surface import describe_class, describe_value


def function(signature):
    return {"f": describe_value(eval(f"lambda {signature}: None"))}


@pytest.mark.parametrize(
    ("old", "new", "change"),
    [
        ("a, b", "a", "b is gone"),
        ("a", "b=1", "a is gone"),
        ("a, *, b=1", "a", "b is gone"),
        ("a, b", "b, a", "a has moved"),
        ("a, b=1", "a, c=2, b=1", "b has moved"),
        ("a, b=1", "a, *, b=1", "b has become keyword-only"),
        ("a", "a, /", "a has become positional-only"),
        ("a=1", "a", "a has become required"),
        ("*, a=None", "*, a", "a has become required"),
        ("a=1", "a=2", "the default of a was 1 and is 2"),
        ("a=''", "a=None", "the default of a was '' and is None"),
        ("a", "a, b", "b is new and required"),
        ("a", "a, *, b", "b is new and required"),
        ("a, *rest", "a", "*args is gone"),
        ("a, *rest", "a, b=1, *rest", "*args has moved"),
        ("**options", "", "**kwargs is gone"),
    ],
)
def test_a_signature_that_breaks_a_call_is_named(old, new, change):
    assert f"f: {change}" in breaks(function(old), function(new))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("a", "a, b=1, *rest, c=2, **options"),
        ("a", "a=1"),
        ("a, *, b=1", "a, b=1"),
        ("*, a=1, b=2", "*, b=2, c=3, a=1"),
        ("a, /", "b"),
        ("*rest, **options", "*others, **more"),
        ("a=0", "a=0.0"),
    ],
)
def test_a_signature_that_takes_every_old_call_passes(old, new):
    assert breaks(function(old), function(new)) == []


def changes_of_class(old, new):
    def describe(source):
        scope = {"msgspec": msgspec}
        exec(source, scope)
        return describe_class("C", scope["C"], {})

    return breaks(describe(old), describe(new))


STRUCT = "class C(msgspec.Struct{}):\n a_b: list = msgspec.field(default_factory={})"


@pytest.mark.parametrize(
    ("old", "new", "change"),
    [
        ("class C:\n def m(self): ...", "class C: ...", "C.m is gone"),
        ("class C:\n def m(self): ...", "class C:\n async def m(self): ...", "'async function'"),
        ("class C:\n m = property(id)", "class C:\n def m(self): ...", "was 'attribute'"),
        ("class C(KeyError): ...", "class C(LookupError): ...", "KeyError is gone from its bases"),
        ("class C: ...", "class C:\n def __init__(self, a): ...", "a is new and required"),
        (STRUCT.format("", "list"), STRUCT.format(", rename='camel'", "list"), "wire name"),
        (STRUCT.format("", "list"), STRUCT.format("", "lambda: [1]"), "was [] and is [1]"),
    ],
)
def test_a_class_that_breaks_its_users_is_named(old, new, change):
    [found] = changes_of_class(old, new)
    assert change in found


def test_a_class_may_gain_members_and_change_what_is_private():
    old = "class C:\n a = 1\n def _p(self): ...\n def m(self, x: int): ..."
    new = "class B:\n def m(this, x: str): ...\nclass C(B):\n a = property(id)\n b = 2"
    assert changes_of_class(old, new) == []


def command(*parameters):
    return describe_command(
        "tool", click.Group(commands=[click.Command("run", params=[*parameters])])
    )


def option(*names, **settings):
    return click.Option(names or ["--size"], **settings)


@pytest.mark.parametrize(
    ("old", "new", "change"),
    [
        ([option("--size", "-s")], [option()], "tool run -s is gone"),
        ([option(envvar="SIZE")], [option(envvar="BULK")], "SIZE is gone from its variables"),
        ([option(default=1)], [option(default=2)], "its default was '1' and is '2'"),
        ([option()], [option(required=True)], "its required was False and is True"),
        ([option(multiple=True)], [option()], "its repeats was True"),
        ([option(is_flag=True)], [option()], "its values was 0 and is 1"),
        ([option(type=click.Choice("ab"))], [option(type=click.Choice("a"))], "b is gone"),
        ([click.Argument(["a"])], [], "<argument 1> is gone"),
        ([], [click.Argument(["a"])], "<argument 1> is new and required"),
        ([], [option(required=True)], "--size is new and required"),
    ],
)
def test_a_command_that_breaks_a_script_is_named(old, new, change):
    assert change in "\n".join(breaks(command(*old), command(*new)))


def test_a_command_may_gain_options_and_ask_for_less():
    old = command(click.Argument(["a"]), option(envvar="SIZE", type=click.Choice("a")))
    size = option("--size", "-s", "renamed", envvar=["BULK", "SIZE"], type=click.Choice("ab"))
    new = command(click.Argument(["b"], required=False), size, option("--more"))
    new |= describe_command("tool new", click.Command("new", params=[click.Argument(["a"])]))
    assert breaks(old, new) == []


@pytest.mark.parametrize("part", ["python", "fixtures", "commands", "running"])
def test_the_loss_of_any_recorded_name_is_noticed(part):
    released = records.read(records.RELEASES[0], part)
    assert breaks(released, released | {"another": {}}) == []
    for name in released:
        rest = {other: facts for other, facts in released.items() if other != name}
        assert breaks({name: released[name]}, rest)[:1] == [f"{name} is gone"]
    with pytest.raises(AssertionError, match="is gone"):
        assert_keeps_every_release(part, {})


def test_a_metric_may_gain_a_label_and_not_lose_one():
    narrow, wide = {"m": {"labels": ["a"]}}, {"m": {"labels": ["a", "b"]}}
    assert breaks(narrow, wide) == []
    assert breaks(wide, narrow) == ["m: b is gone from its labels"]
