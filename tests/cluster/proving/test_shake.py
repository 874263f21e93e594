"""`shake` finds planted bugs, and nothing in sound operators."""

from pathlib import Path

import pytest
from support.command import run_command, write_files
from support.objects import widget
from support.paths import ROOT

from reconciler.testing import eventually
from reconciler.wire.process import SHAKE_VARIABLE

PLANTED = Path(__file__).with_name("planted.py")


def created(kube):
    kube.create(widget("w", {"size": 1}))
    yield


def resized(kube):
    yield from created(kube)
    kube.patch("widgets", "w", {"spec": {"size": 2}})
    yield


def finding(shake, name, story=created, **options):
    with pytest.raises(AssertionError, match="went wrong") as failure:
        shake(f"{PLANTED}:{name}", story, **options)
    return str(failure.value)


def line_of(code):
    [number] = [at for at, line in enumerate(PLANTED.read_text().splitlines(), 1) if code in line]
    return f"planted.py:{number}"


# Each has its fault, the write, a part of the line that makes it, and the difference.
AT_A_WRITE = {
    "second_write_skipped": (
        "crash-after",
        "A crash after the create of configmaps first, in step 1",
        'ctx.create(config("first"))',
        "ConfigMap second is missing.",
    ),
    "name_recorded_late": (
        "lost-answer",
        "A lost answer to the create of configmaps job-*",
        "made = ctx.create",
        "ConfigMap job-*: 2 objects, and there should be 1.",
    ),
    "own_random_name": (
        "crash-after",
        "A crash after the apply of configmaps run-*",
        "        ctx.apply(config(name))",
        "ConfigMap run-*: 2 objects, and there should be 1.",
    ),
    "status_before_work": (
        "crash-after",
        "A crash after the patch of widgets.example.com/status w",
        "ctx.flush_status()",
        "ConfigMap work is missing.",
    ),
    "passwords_apart": (
        "crash-before",
        "A crash before the create of secrets client",
        'ctx.ensure(secret("client"',
        "Secret server: data.p should equal data.p of Secret client.",
    ),
    "counted_twice": (
        "lost-answer",
        "A lost answer to the patch of configmaps tally",
        "ctx.patch(tally",
        'ConfigMap tally: data.edits is "2", and should be "1".',
    ),
    "error_swallowed": (
        "error",
        "An error from the apply of configmaps work",
        None,
        "work is missing.",
    ),
    "gives_up": (
        "error",
        "An error from the apply",
        None,
        "give_up on w keeps failing: It cannot be",
    ),
    "create_not_repeatable": (
        "lost-answer",
        "A lost answer to the create of configmaps size-1",
        "CoreV1Api(ctx.api_client)",
        "create_blindly on w keeps failing: ",
    ),
}


# These repeat a fault that another case has, so they are left to the checks before a release.
REPEATS = {"own_random_name", "status_before_work", "counted_twice", "error_swallowed"}


@pytest.mark.parametrize(
    "name", [pytest.param(it, marks=[pytest.mark.release] * (it in REPEATS)) for it in AT_A_WRITE]
)
def test_a_planted_bug_is_found_with_its_write_and_its_line(shake, name):
    fault, write, code, difference = AT_A_WRITE[name]
    text = finding(shake, name, faults=[fault])
    assert write in text
    assert difference in text
    assert (line_of(code) if code else "planted.py:") in text
    assert "hunter" not in text


@pytest.mark.parametrize(
    ("name", "trial", "when", "difference"),
    [
        (
            "cleanup_on_event",
            "down:3",
            "the deletion",
            "ConfigMap registration exists, and should not.",
        ),
        pytest.param(
            *("state_in_memory", "down:2", "step 2", "ConfigMap size-1 exists, and should not."),
            marks=pytest.mark.release,
        ),
        ("password_rotated", "down:2", "step 2", "Secret server: data.p has changed since step 1"),
    ],
)
def test_a_bug_that_only_an_outage_shows_is_found(shake, name, trial, when, difference):
    text = finding(shake, name, resized, only=trial)
    assert f"The operator being down during {when}" in text
    assert difference in text
    assert f"To repeat it alone: only='{trial}'" in text
    assert "hunter" not in text


def test_a_value_that_depends_on_the_namespace_must_still_follow_the_story(shake):
    text = finding(
        shake, "checksum_left_stale", resized, only="crash-after:2:apply:configmaps:settings:1"
    )
    assert "ConfigMap pods: data.checksum has not changed in this step" in text


def test_random_values_and_a_long_backoff_raise_no_alarm(shake, recwarn):
    shake(f"{PLANTED}:sound_async", created, faults=["error", "down"])
    assert not [one for one in recwarn if one.category is UserWarning]


@pytest.mark.release
@pytest.mark.parametrize("name", ["sound"] * 5 + ["sound_async"] * 15)
def test_a_sound_operator_never_raises_an_alarm(shake, name):
    assert shake(f"{PLANTED}:{name}", resized) is None


def test_the_database_example_survives_a_crash_after_any_write(shake):
    def story(kube):
        metadata, spec = {"name": "shop"}, {"instances": 1}
        kube.create(
            {
                "apiVersion": "db.example.com/v1",
                "kind": "Database",
                "metadata": metadata,
                "spec": spec,
            }
        )
        yield
        assert kube.get("jobs.batch", "shop-schema")["status"]["succeeded"] == 1

    shake(ROOT / "examples/database/database.py", story, faults=["crash-after"])


def test_a_story_may_assert_and_a_field_may_be_ignored(shake):
    def story(kube):
        yield from created(kube)
        assert kube.get("configmaps", "tally")["data"] == {"edits": "1"}, "It has counted twice."

    trial = "lost-answer:1:patch:configmaps:tally:1"
    text = finding(shake, "counted_twice", story, only=trial, ignore=["ConfigMap data.edits"])
    assert "The story failed at " in text
    assert "It has counted twice." in text


def test_a_story_that_waits_for_the_operator_gets_it_back(shake):
    def story(kube):
        kube.create(widget("w", {"size": 1}))
        eventually(lambda: kube.get("configmaps", "work"))

    assert shake(f"{PLANTED}:status_before_work", story, only="down:1") is None


def test_a_story_in_which_nothing_is_written_proves_nothing(shake):
    with pytest.raises(AssertionError, match="The operator wrote nothing"):
        shake(f"{PLANTED}:sound", lambda kube: None)
    with pytest.raises(ValueError, match="Choose from: crash-before"):
        shake(f"{PLANTED}:sound", created, faults=["crash"])


def test_no_variable_alone_turns_faults_on(run_operator, tmp_path):
    operator = run_operator(f"{PLANTED}:sound", env={SHAKE_VARIABLE: str(tmp_path)})
    assert operator.wait() == 1
    assert f"Only shake sets {SHAKE_VARIABLE}" in operator.log


HOOKED = """
from reconciler import Operator

app = Operator("hooked")

@app.mutate("configmaps", labels="role=source")
def default(review, ctx):
    review.object.setdefault("data", {"by": "the hook"})

@app.reconcile("configmaps", labels="role=source")
def copy(source, ctx):
    if ctx.get("namespaces", "copies") is None:
        namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "copies"}}
        ctx.create(namespace, owned=False)
        metadata = {"name": "copy", "namespace": "copies"}
        ctx.create(source | {"metadata": metadata, "data": source["data"]}, owned=False)
"""


def test_the_command_shakes_files_with_hooks_and_objects_outside_the_namespace(tmp_path):
    source = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {role: source}}}"
    write_files(tmp_path, {"hooked.py": HOOKED, "one.yaml": source})
    ended = run_command("shake", "hooked.py", "one.yaml", "--faults=crash-after", cwd=tmp_path)
    assert ended.returncode == 1, ended.stderr
    assert "A crash after the create of namespaces copies" in ended.stdout
    assert "ConfigMap copies/copy is missing." in ended.stdout
    assert ended.stdout.endswith("1 step and the deletion, 2 writes: 1 of 2 trials went wrong.\n")
