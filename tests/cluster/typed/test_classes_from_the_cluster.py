import json

from support.command import run_command
from support.odd_crd import odd_crd, odd_object

SOURCE = """
    from odd import Struct_

    @app.reconcile(Struct_)
    def copy(obj, ctx):
        if obj.metadata.name == "a":
            ctx.create(Struct_(metadata={"name": "b"}, spec=obj.spec), owned=False)
        record(name=obj.metadata.name)
"""


def test_they_equal_those_of_the_file_and_copy_an_object_whole(lab, kube, control_plane):
    def classes(*arguments):
        flag = f"--kubeconfig={control_plane.kubeconfig}"
        return run_command("classes", *arguments, "-o", "odd.py", flag, cwd=lab.directory)

    group = f"{kube.namespace}.example.com"
    assert "has no CRD" in classes(f"structs.{group}").stderr
    control_plane.apply_objects([odd_crd(group)])
    assert classes(f"structs.{group}").returncode == 0
    (lab.directory / "crd.json").write_text(json.dumps(odd_crd(group)))
    assert classes("crd.json", "--check").returncode == 0

    stored = kube.create(odd_object(group))
    lab.run(SOURCE)
    lab.wait_for_records(name="b")
    assert kube.get(f"structs.{group}", "b")["spec"] == stored["spec"]
