"""Manifests, in both directions, beside the real kubectl. With --local, it needs no cluster."""

import json
import random
import re
import subprocess

import pytest

from reconciler.errors import SetupError
from reconciler.local.binaries import find_binaries
from reconciler.local.manifests import read_manifests
from reconciler.manifests.printing import to_yaml

# With labels, because the command that we read through adds them.
YAML = "apiVersion: a/v1\nkind: Kite\nmetadata: {name: NAME, labels: {}}\n"
JSON = '{"apiVersion": "a/v1", "kind": "Kite", "metadata": {"name": "NAME", "labels": {}}'


def save(folder, contents):
    """Each in a file, whose number replaces NAME."""
    folder.mkdir()
    for number, content in enumerate(contents):
        text, encoding = content if isinstance(content, tuple) else (content, "utf-8")
        (folder / f"{number}.yaml").write_bytes(text.replace("NAME", f"n{number}").encode(encoding))
    return [folder / f"{number}.yaml" for number in range(len(contents))]


def read_by_kubectl(files):
    """The objects of each file, or None if it is refused."""
    folder = files[0].parent
    (folder / "kubeconfig").touch()
    command = [find_binaries().kubectl, "--kubeconfig", folder / "kubeconfig", "label", "--local"]
    result = subprocess.run([*command, "-f", folder, "absent-", "-o", "json"], capture_output=True)
    decoder = json.JSONDecoder(parse_int=as_go_holds_it)
    objects = [[] for _ in files]
    for text in re.findall(r"^\{$.*?^\}$", result.stdout.decode(), re.MULTILINE | re.DOTALL):
        obj = decoder.decode(text)
        objects[int(obj["metadata"]["name"][1:])].append(obj)
    refused = {int(number) for number in re.findall(rb"/(\d+)\.yaml", result.stderr)}
    return [None if number in refused else found for number, found in enumerate(objects)]


def as_go_holds_it(digits):
    return int(digits) if -(2**63) <= int(digits) < 2**63 else float(digits)


def exactly(objects):
    """Unlike ==, this tells 1 from 1.0 and from true."""
    return json.dumps(objects, sort_keys=True)


WORDS = """
    22:30 1:02:03.5 y Y n N yes No ON off oN true FALSE tRue = 017 0o17 0O17 089 -017 0x1F 0X1f 0x
    -0x10 0b101 0b 0b-1 0b2 1_000 1__0 0x_1 _1 1e3 1E+3 1e-7 1.0 1. .5 .5_5 ._5 -.5 +1 -0 -0.0 1e999
    1e21 1e6 0.00001 3.14159265358979 1234567890123456789.0 1.2.3 -9223372036854775808 inf NaN ١٢
    2001-01-01 2001-13-45 2001-12-14t21:59:43.10-05:00 9007199254740993
""".split()  # noqa: SIM905
VALUES = [
    "[~, null, Null, nULL, <<, 9223372036854775808, 18446744073709551616, 0xFFFFFFFFFFFFFFFFF]",
    "{.inf: a, -.INF: b, .nan: c}",
    "[!!str 1, !!int '0x10', !!float 1, !!bool 'y', !!null '', ! 1, !own 1, !!timestamp 2001-1-1]",
    "[!!binary aGk=, !!binary /+Lig0E=, !!set {a, b}, !!omap [a: 1], !own {a: 1}]",
    "{a: 1, a: {b: 1}, a: {c: 2}}",
    "{a: 1, b: 1, <<: {a: 2, c: 2}, c: 3}",
    "{<<: [{a: 1}, {a: 2, b: 2}], '<<': text}",
    "[&a {k: 1}, *a, &a {k: 2}, {<<: *a}]",
    "[a:, b: , {c:}, http://d:1]",
    '"it\\\'s \\N \\x7f \\U0001F600"',
    "\tone\ttwo\t# tabs\nw:\t[a,\tb]\t\nx: !!str\t1\nz: |\t#\n  a\n",
    "|\n  the file ends without a line break",
    "|+\r\n  a\r\n\r\n",
]
FILES = [
    *(f"{YAML}v: {word}\nkeys:\n  {word}: 1\n" for word in WORDS),
    *(f"{YAML}v: {value}" for value in VALUES),
    f"# first\n---\n{YAML}---# second\n{YAML}--- \n\n---\nnull\n---\n\ufeff{YAML}...\n---",
    f'{JSON},\n\t"v": [1.0, 1e3, 1E-2, 9223372036854775808], "v2": 1, "v2": 2\n}}',
    JSON + r', "v": ["\ud83d\ude00", "\ud83d", "\/", "' + '\x7f\x85\u2028"]}',
    f"{JSON}}}{JSON}}}\n{JSON}}}\nnull",
    f"{JSON}}}\n---\n{YAML}---\n{JSON}}}\n",
    f'{JSON}, "v": NaN}}',
    f"{JSON}, v: y, }}",
    *((f'{JSON}, "v": "é"}}\r\n{JSON}}}', encoding) for encoding in ("utf-8-sig", "utf-16")),
    (f"{YAML}---\n{YAML}v: é\n", "utf-16"),
    f"apiVersion: v1\nkind: List\nitems: [{JSON}}}, {JSON}}}]",
    f"apiVersion: v1\nkind: Bundle\nitems: [{JSON}}}]",
    "apiVersion: a/v1\nkind: KiteList\nitems:\n- metadata: {name: NAME, labels: {}}",
    "apiVersion: v1\nkind: List\nitems:",
]


def read_or_complain(file):
    try:
        return read_manifests([file])
    except SetupError as error:
        return str(error)


def test_each_spelling_means_what_it_does_to_kubectl(tmp_path):
    files = save(tmp_path / "files", FILES)
    for content, file, expected in zip(FILES, files, read_by_kubectl(files), strict=True):
        assert expected is not None, content
        assert exactly(read_or_complain(file)) == exactly(expected), content


DIGITS = [*"0011789__..+-eExXbof:", "0x", "0b", "0o", "1234567890"]
PIECES = [
    *"\t\t\t\t \n\r:,[]{}#'\"\\|>-~\x85\u2028\xa0\ufeff😀",
    *[": ", "\n  ", "- ", "\r\n", "&x ", "*x", "<<: ", "!!str ", "y", "1e3", "\n  k: "],
]
DOCUMENTS = [
    "v:\n  a: 1\n  b: [x, z, {k: v}]\n  c: |\n    one\n      two\n\n  d: >-\n    f g\n    h\n",
    "v:\n- &x {a: 1}\n- <<: *x\n  b: 'it''s\n    so'\n- \"a\\\n  b\"\n- one\n  two\n",
]


def test_whatever_kubectl_accepts_reads_the_same(tmp_path):
    chance = random.Random(1)

    def number():
        word = "".join(chance.choices(DIGITS, k=chance.randint(1, 5)))
        return f"v: {word}\nkeys:\n  {word}: 1\n"

    def mistyped():
        text = chance.choice(DOCUMENTS)
        for _ in range(chance.randint(1, 2)):
            place = chance.randint(2, len(text))
            text = text[:place] + chance.choice(PIECES) + text[place + chance.randint(0, 1) :]
        return text

    contents = [YAML + make() for make in (number, mistyped) for _ in range(400)]
    files = save(tmp_path / "files", contents)
    readings = zip(contents, files, read_by_kubectl(files), strict=True)
    accepted = [reading for reading in readings if reading[2] is not None]
    assert len(accepted) > 500
    for content, file, expected in accepted:
        assert exactly(read_or_complain(file)) == exactly(expected), content


@pytest.mark.parametrize(
    ("content", "value"),
    [
        (f"%YAML 1.1\n---\n{YAML}v: 1", 1),
        (f'--- {JSON}, "v": 1}}', 1),
        (f'{JSON}, "v": 1}} # a comment\n...\n', 1),
        (f'{YAML}v: "a\\/b"', "a/b"),
        (f"{YAML}v: |\n  \tmake\n", "\tmake\n"),
        (f"{YAML}v: {{a:[1]}}", {"a": [1]}),
        (f"{YAML}v: 1\nitems: []", 1),
        (f"---\r# old line breaks\r{YAML}v: 1".replace("\n", "\r"), 1),
        (f"apiVersion: v1\nkind: List\nitems: [{{kind: List, items: [{JSON}, v: 1}}]}}]", 1),
    ],
)
def test_some_valid_yaml_that_kubectl_stumbles_on_is_read_too(tmp_path, content, value):
    [obj] = read_manifests(save(tmp_path / "files", [content]))
    assert obj["v"] == value


BOMB = "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n}, ' * 9}]\n" for n in range(12))
REFUSALS = {
    "line 4, column 4: JSON has no infinity": f"{YAML}v: .inf",
    "line 4, column 1: a key must be text": f"{YAML}~: s3cret",
    "line 4, column 3: a key must be text": f"{YAML}? [s3cret]\n: 1",
    "this is no !!int": f"{YAML}v: !!int s3cret",
    "!!binary needs base64": f"{YAML}v: !!binary s3cret!",
    "<< takes a mapping": f"{YAML}<<: s3cret",
    "undefined alias": f"{YAML}v: *s3cret",
    "undefined tag handle": f"{YAML}v: !s3cret!a b",
    "contains itself": f"{YAML}v: &a [*a]",
    "repeat too much": f"{YAML}k0: &k0 []\n{BOMB}",
    "beyond Unicode": f'{YAML}v: "\\UFFFFFFFF"',
    "line 4: U+007F must be escaped": f"{YAML}v: s3cret\x7f",
    "line 6, column 1: found character '\\t'": f"{YAML}v:\n  a: 1\n\t\tb: s3cret",
    "line 3, column 8: ": f'{JSON}\n}}\n{{"a": 1]',
    "As JSON: Expecting property name enclosed in double quotes: line 2": '{\n// a\n"b": 1}',
    "no-break space": f"v:\xa0s3cret\n{YAML}",
    "too large": f'{JSON}, "v": 1e999}}',
    "Put it in quotes": YAML.replace("NAME", "y"),
    # kubectl would store U+FFFD for the first, and drop the end of the second.
    "not UTF-8 or UTF-16 text at line 4": (f"{YAML}v: s3creté", "latin-1"),
    "line 5, column 1: expected '<document start>'": f"{YAML}...\n{YAML}",
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_refusal_names_the_file_and_the_cause_but_no_value(tmp_path, cause):
    with pytest.raises(SetupError, match=rf"0\.yaml.*{re.escape(cause)}") as refusal:
        read_manifests(save(tmp_path / "files", [REFUSALS[cause]]))
    assert "s3cret" not in str(refusal.value)


def test_kubectl_reads_what_we_print_as_it_was_meant(tmp_path):
    chance = random.Random(1)
    pieces = [*PIECES, *WORDS, "---", "...", "word " * 25]
    texts = [*WORDS, *map(chr, range(0x100)), "", "<<", "null", ".inf", "\uffff", "😀" * 110]
    texts += ["".join(chance.choices(pieces, k=chance.randint(1, 8))) for _ in range(500)]
    obj = json.loads(JSON.replace("NAME", "n0") + "}")
    obj["v"] = [*({text: text} for text in texts), 1e22, 1e-7, 0.1, 2**63 - 1, True, None]
    files = save(tmp_path / "files", [to_yaml([obj, obj])])
    assert exactly(read_by_kubectl(files)) == exactly([[obj, obj]])
    assert exactly(read_manifests(files)) == exactly([obj, obj])
