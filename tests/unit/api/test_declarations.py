"""A declaration that could not work is refused at import, with its cure."""

import enum

import pytest

from reconciler import OWN_NAMESPACE, FromLabel, Operator, ReferencedBy, Requeue, Watch, wire
from reconciler.api.operator import registry_of


def handler(obj, ctx):
    pass


async def async_handler(obj, ctx):
    pass


def generator(obj, ctx):
    yield


async def async_generator(obj, ctx):
    yield


def lifespan():
    yield


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Operator("Web Sites"), "DNS subdomain"),
        (lambda: Operator("a." * 64 + "a"), "at most 128"),
        (lambda: Operator(None), "cannot name an operator"),
        (lambda: Operator("a", "default"), r"Write \['default'\]"),
        (lambda: Operator("a", 5), "list of names"),
        (lambda: Operator("a", ["A"]), "namespace's name.*'A'"),
        (lambda: Operator("a").reconcile(handler), "Name the kind"),
        (lambda: Operator("a").events(handler), "Name the kind"),
        (lambda: Operator("a").aggregate(handler), "Say what it watches"),
        (lambda: Operator("a").events("pods", retries=-1)(handler), "retries=.*0 or more"),
        (lambda: Operator("a").events("pods")(lambda: 0), "Pass name="),
        (lambda: Operator("a").events("pods")(lifespan), "contains `yield`"),
        (lambda: Operator("a").lifespan(lambda: 0), "yields the state once"),
        (lambda: Operator("a").lifespan(generator), "without arguments"),
        (
            lambda: Operator("a").aggregate([Watch("pods", to=ReferencedBy("a"))])(handler),
            "An aggregate has no objects",
        ),
        (lambda: Watch(" "), "spelled as kubectl"),
        (lambda: Watch({"data": "hidden"}), "not a value of type dict"),
        (lambda: Watch("pods", namespace=""), "namespace's name"),
        (lambda: Watch("pods", labels={"a": "b"}), "labels= takes a selector string"),
        (lambda: Watch("pods", fields=None), "fields= takes a selector string"),
        (lambda: Watch("pods", labels="a in b"), "a in b"),
        (lambda: Watch("pods", fields="nonsense"), "nonsense"),
        (lambda: Watch("pods", on="spec.image"), "list of paths"),
        (lambda: Watch("pods", on=[]), "list of paths"),
        (lambda: Watch("pods", on=["spec..a"]), r"spec\.\.a"),
        (lambda: Watch("pods", on=["spec.a"], metadata_only=True), "cannot see spec.a"),
        (lambda: Watch("pods", to=""), "to= takes a key"),
        (lambda: Watch("pods", to=["a"]), "to= takes a key"),
        (lambda: FromLabel("no spaces"), "no spaces"),
        (lambda: FromLabel(5), "must be a string"),
        (lambda: ReferencedBy("a["), r"a\["),
        (lambda: ReferencedBy(None), "must be a string"),
        (lambda: Requeue(-1), "0 or more"),
        (lambda: Requeue("5s"), "number of seconds"),
        (lambda: Requeue(10**400), "number of seconds"),
    ],
)
def test_a_bad_value_is_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize(
    ("options", "function", "message"),
    [
        ({"name": "a b"}, handler, "cannot name a controller"),
        ({"name": "a"}, lambda obj: 0, r"Controller a: .*takes \(obj\).*\(obj, ctx\)"),
        ({"name": "a"}, 5, "must be a function"),
        ({}, generator, "contains `yield`"),
        ({}, async_generator, "contains `yield`"),
        ({"concurrency": 0}, handler, "concurrency=.*1 or more"),
        ({"concurrency": True}, handler, "whole number"),
        ({"timeout": "5m"}, handler, "timeout= takes a number"),
        ({"debounce": -1}, handler, "debounce= takes a number"),
        ({"resync": float("nan")}, handler, "resync= takes a number"),
        ({"owns": "pods"}, handler, "in brackets"),
        ({"reads": None}, handler, "reads= takes a list"),
        ({"owns": [Watch("pods", to="a")]}, handler, "Only watches= takes to="),
        ({"reads": [Watch("pods", to="a")]}, handler, "Only watches= takes to="),
        ({"watches": ["pods"]}, handler, "which objects it wakes"),
        ({"watches": [Watch("pods", to=lambda obj: 0)]}, handler, r"to= takes \(obj\)"),
        ({"finalize": True}, handler, "finalize= must be a function"),
        ({"finalize": async_handler}, handler, "both async, or neither"),
        ({"finalizer": "a.b/c"}, handler, "Pass finalize= as well"),
        ({"finalize": handler, "finalizer": "plain"}, handler, "cannot name a finalizer"),
        ({"finalize": handler, "finalizer": 5}, handler, "cannot name a finalizer"),
    ],
)
def test_a_bad_controller_is_refused(options, function, message):
    with pytest.raises(ValueError, match=message):
        Operator("a").reconcile("pods", **options)(function)


def test_a_second_lifespan_or_controller_of_one_name_is_refused():
    app = Operator("a")
    assert app.reconcile("pods")(handler) is handler
    assert app.lifespan(lifespan) is lifespan
    with pytest.raises(ValueError, match="Two controllers are named handler"):
        app.events("pods")(handler)
    with pytest.raises(ValueError, match="already has a lifespan"):
        app.lifespan(lifespan)


def test_whatever_is_accepted_reaches_the_dispatcher():
    class Text(str):
        pass

    class Seconds(float):
        pass

    app = Operator(Text("a"), [Text("b")])
    watch = Watch(
        enum.StrEnum("Kinds", ["pods"]).pods,
        namespace=OWN_NAMESPACE,
        fields=Text("a=b"),
        on=iter([Text("metadata.labels")]),
        to=Text("a/b"),
        metadata_only=1,
    )
    options = {"name": Text("c"), "finalize": handler, "finalizer": Text("a.b/c")}
    app.reconcile(Text("pods"), watches=[watch], timeout=Seconds(1), **options)(handler)
    message = wire.Declared(registry_of(app).spec(), [], [])
    assert wire.decode_for_dispatcher(wire.encode((0, [message]))) == (0, [message])
