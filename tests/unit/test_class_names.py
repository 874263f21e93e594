"""A class name stands for one thing, so that a search for it finds that thing."""

import ast
from collections import defaultdict

from support.paths import ROOT


def test_no_two_modules_define_a_class_of_one_name():
    homes = defaultdict(list)
    for path in (*ROOT.glob("reconciler/**/*.py"), *ROOT.glob("workers/**/*.py")):
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(str(path.relative_to(ROOT)))
    assert "Operator" in homes
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}
