"""Describes the Python names and the fixtures, as a user's program can see them."""

import inspect
import re
import subprocess
import sys

import msgspec

import reconciler
import reconciler.testing

# Users get these from a handler's arguments or from a fixture, so their constructors are private.
NEVER_CONSTRUCTED = {"Context", "AsyncContext", "Client", "ControlPlane", "OperatorProcess"}


def describe_python():
    surface = {"reconciler.__version__": describe_value(reconciler.__version__)}
    exported = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in (reconciler, reconciler.testing)
        for name in module.__all__
    }
    classes = {thing: name for name, thing in exported.items() if inspect.isclass(thing)}
    for name, thing in exported.items():
        if inspect.isclass(thing):
            surface |= describe_class(name, thing, classes)
        else:
            surface[name] = describe_value(thing)
    for name, example in _examples().items():
        surface = describe_attributes(name, example) | surface
    return surface


def describe_value(value, *, is_method=False):
    if not inspect.isroutine(value):
        return {"is": "attribute"}
    parameters = list(inspect.signature(value).parameters.values())
    return {
        "is": "async function" if inspect.iscoroutinefunction(value) else "function",
        "signature": _signature(parameters[is_method:]),
    }


def describe_class(name, cls, exported):
    """`exported` has the public name of each class that has one."""
    nameable = exported | {msgspec.Struct: "msgspec.Struct"}
    nameable |= {base: base.__name__ for base in cls.__mro__ if base.__module__ == "builtins"}
    facts = {
        "is": "class",
        "bases": [nameable[one] for one in cls.__mro__[1:-1] if one in nameable],
    }
    if hasattr(cls, "__class_getitem__"):
        facts["subscriptable"] = True
    fields = msgspec.structs.fields(cls) if issubclass(cls, msgspec.Struct) else ()
    if cls.__name__ not in NEVER_CONSTRUCTED:
        facts["signature"] = _signature(_constructor(cls, fields))
    surface = {name: facts}
    for member in _public(cls):
        is_method = inspect.isfunction(inspect.getattr_static(cls, member))
        surface[f"{name}.{member}"] = describe_value(getattr(cls, member), is_method=is_method)
    for field in fields:
        if not field.name.startswith("_"):
            surface[f"{name}.{field.name}"]["wire name"] = field.encode_name
    return surface


def describe_attributes(name, example):
    """For what only an instance has."""
    surface = {f"{name}.{member}": {"is": "attribute"} for member in _public(example)}
    if isinstance(example, tuple):  # Users may unpack it, so it cannot even grow.
        surface[name] = {"unpacks as": ", ".join(example._fields)}
    return surface


def describe_fixtures(empty_folder):
    def listed(*options):
        command = [sys.executable, "-P", "-m", "pytest", "--fixtures", "--color=no", *options]
        text = subprocess.check_output(command, cwd=empty_folder, text=True)
        return dict(re.findall(r"^(\w+)(?: \[(\w+) scope\])? -- ", text, re.MULTILINE))

    others = listed("-p", "no:reconciler")
    return {
        f"fixture {name}": {"scope": scope or "function"}
        for name, scope in listed().items()
        if name not in others
    }


def _examples():
    @reconciler.custom_resource(group="example.com", version="v1")
    class Example(reconciler.Resource):
        pass

    obj = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}
    ctx = reconciler.testing.FakeContext(obj)
    ctx.patch(ctx.object, {"data": {"a": "b"}})
    ctx.event("Seen", "It was seen.")
    errors = ("ApiError", "Conflict", "NotFound")
    return {
        **{f"reconciler.{name}": getattr(reconciler, name)(400, "", "") for name in errors},
        "reconciler.Operator": reconciler.Operator("example"),
        "reconciler.Resource": Example(),
        "reconciler.FromLabel": reconciler.FromLabel("a"),
        "reconciler.ReferencedBy": reconciler.ReferencedBy("spec.a"),
        "reconciler.Watch": reconciler.Watch("pods"),
        "reconciler.Column": reconciler.Column("A", ".spec.a"),
        "reconciler.Requeue": reconciler.Requeue(),
        "reconciler.Event": reconciler.Event("ADDED", obj),
        "reconciler.testing.FakeContext": ctx,
        "reconciler.testing.FakeAsyncContext": reconciler.testing.FakeAsyncContext(obj),
        "reconciler.testing.FakeContext.writes[]": ctx.writes[0],
        "reconciler.testing.FakeContext.events[]": ctx.events[0],
    }


def _public(thing):
    """Without what exceptions and tuples have from Python itself, which differs by version."""
    cls = thing if inspect.isclass(thing) else type(thing)
    inherited = {name for base in (Exception, tuple) if issubclass(cls, base) for name in dir(base)}
    return [name for name in dir(thing) if not name.startswith("_") and name not in inherited]


def _constructor(cls, fields):
    if issubclass(cls, Exception) and not inspect.isfunction(cls.__init__):  # Python's own.
        return [inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL)]
    made = {one.name: one.default_factory() for one in fields if callable(one.default_factory)}
    return [
        one.replace(default=made.get(one.name, one.default))
        for one in inspect.signature(cls).parameters.values()
    ]


class _Source(str):
    __repr__ = str.__str__


def _signature(parameters):
    """As source text. Annotations are left out, since they name private types."""

    def bare(parameter):
        default = parameter.default
        if default is not parameter.empty:
            is_plain = isinstance(default, str | int | float | tuple | list | dict | None)
            default = _Source(repr(default) if is_plain else f"{type(default).__name__}(...)")
        return parameter.replace(annotation=parameter.empty, default=default)

    return str(inspect.Signature([bare(one) for one in parameters if one.name[0] != "_"]))
