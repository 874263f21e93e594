import ast
import json
import sys
import types

import pytest
import yaml
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from support.odd_crd import OPEN, TEXT, WORDS, holding, odd_crd, odd_object

from reconciler import ObjectMeta
from reconciler.classes.literals import docstring
from reconciler.cli.main import main
from reconciler.manifests.printing import to_yaml
from reconciler.testing import FakeContext
from reconciler.typed.conversion import from_dict, to_manifest


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "crd.yaml").write_text(to_yaml([{"kind": "Other"}, odd_crd()]))
    return tmp_path


def classes(*arguments, **options):
    return CliRunner().invoke(main, ["classes", *arguments], **options)


@pytest.fixture
def module(monkeypatch):
    return module_of(monkeypatch, odd_crd())


def test_an_object_comes_back_unchanged(module):
    for mode in ({}, {"mode": "Newer"}):
        stored = odd_object()
        stored["spec"] |= mode
        written = to_manifest(from_dict(json.loads(json.dumps(stored)), module.Struct_))
        assert json.dumps(written, sort_keys=True) == json.dumps(stored, sort_keys=True)


def test_fields_can_be_used_by_their_python_names(module):
    spec = from_dict(odd_object(), module.Struct_).spec
    assert (spec.from_, spec.list_, spec.pod_ip, spec.a_b.c.x) == ("from", "list", "pod-ip", "1")
    spec.limit = 3
    assert to_manifest(module.Struct_(spec=spec))["spec"]["limit"] == 3
    assert module.StructV1beta1.api_version == "odd.example.com/v1beta1"
    assert not hasattr(module, "StructV0")
    assert ast.get_docstring(ast.parse(classes("crd.yaml").stdout).body[-1]).strip() == WORDS


@given(st.text(st.sampled_from('"\\\n\r\0 aN{\u2028'), max_size=12))
def test_a_description_stays_text(text):
    [cls] = ast.parse("\n".join(["class A:", *docstring(text), "    pass"])).body
    assert len(cls.body) == 1 + bool(text.strip())
    assert (ast.get_docstring(cls, clean=False) or "").split() == text.split()


def test_check_tells_an_outdated_file_and_no_other_file_is_overwritten(folder):
    assert "out of date" in classes("crd.yaml", "-o", "odd.py", "--check").output
    classes("-", "-o", "odd.py", input=json.dumps({"kind": "List", "items": [odd_crd()]}))
    assert classes(".", "crd.yaml", "-o", "odd.py", "--check").exit_code == 0
    (folder / "mine.py").write_text("x = 1")
    assert "Name another file" in classes("crd.yaml", "-o", "mine.py").output
    assert (folder / "mine.py").read_text() == "x = 1"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps(odd_object()), "holds no CustomResourceDefinition"),
        ("", "holds no CustomResourceDefinition"),
        ("{{- if .Values.crds }}\n" + yaml.safe_dump(odd_crd()), "Helm's template marks"),
        ("kind: CustomResourceDefinition\nspec: {}", "not whole"),
        (json.dumps(odd_crd() | {"apiVersion": "apiextensions.k8s.io/v1beta1"}), "v1beta1"),
        (json.dumps(odd_crd('a"\nimport os')), "cannot have a class"),
        (None, "No such file"),
    ],
    ids=range(7),
)
def test_a_bad_source_is_named_with_its_cause(folder, content, message):
    if content is not None:
        (folder / "my.bad.yaml").write_text(content)
    result = classes("my.bad.yaml")
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr


def module_of(monkeypatch, *crds):
    made = types.ModuleType("made")
    monkeypatch.setitem(sys.modules, "made", made)
    exec(classes("-", input=json.dumps({"kind": "List", "items": crds})).stdout, vars(made))
    return made


def crd_with(schema, group="example.com"):
    made = odd_crd(group)
    made["spec"]["names"] = {"kind": "Gate", "plural": "gates"}
    made["spec"]["versions"] = [{"name": "v1", "schema": {"openAPIV3Schema": schema}}]
    return made


def test_a_further_crd_never_takes_over_a_name(monkeypatch):
    made = module_of(monkeypatch, crd_with(OPEN, "a.io"), crd_with(OPEN, "b.io"))
    assert not hasattr(made, "Gate")
    assert made.GateBIo(spec={"a": 1}).api_version == "b.io/v1"
    assert not made.GateBIo._definition.resource.has_status  # The RBAC follows that.


def test_a_null_is_written_where_it_is_required_and_removes_no_status(monkeypatch):
    part = holding(at=TEXT | {"nullable": True}, note=TEXT) | {"required": ["at"]}
    made = module_of(monkeypatch, crd_with(holding(spec=part, status=part)))
    gate = made.Gate(metadata=ObjectMeta(name="a"), status=made.GateStatus(at=None))
    ctx = FakeContext(gate)
    ctx.object.status.note = "seen"
    ctx.set_status(ctx.object.status)
    assert ctx.status == {"at": None, "note": "seen"}
