"""Each layer includes only what CMakeLists.txt says that it uses, and the public headers show no library's types."""

import re

from support import ROOT

CALLS = re.findall(
    r"^onnxcut_layer\((\S+?)(?:\s+USES([\w\s]*?))?(?:\sLIBRARIES[^)]*)?\)", (ROOT / "CMakeLists.txt").read_text(), re.M
)
FOLDERS = {folder.split("/")[1]: ROOT / folder for folder, _ in CALLS}
USES = {folder.split("/")[1]: uses.split() for folder, uses in CALLS}


def reach(layer):
    return {layer}.union(*map(reach, USES[layer]))


def layer_of(header):
    if header == "onnxcut/catalog.h":
        return "steps"
    first, *rest = header.removeprefix("onnxcut/").split("/")
    if first != "passes":
        return first
    name = rest[0].removesuffix(".h")
    return name if name in FOLDERS else "edit"  # The small edits share one layer.


def test_includes_follow_the_layers():
    assert {"base", "static", "steps"} <= set(FOLDERS)
    for layer, folder in FOLDERS.items():
        for path in [*folder.rglob("*.cpp"), *folder.rglob("*.h"), *ROOT.glob(f"include/onnxcut/{layer}/*.h")]:
            for header in re.findall(r'^#include "([\w/]+\.h)"', path.read_text(), re.M):
                assert layer_of(header) in reach(layer), f"{path.relative_to(ROOT)} includes {header}"


def test_public_headers_need_only_each_other_and_the_standard_library():
    headers = list(ROOT.glob("include/**/*.h"))
    assert headers
    for path in headers:
        for header in re.findall(r"#include (\S+)", path.read_text()):
            assert re.fullmatch(r'<\w+>|"onnxcut/.*"', header), f"{path.name} includes {header}"


def sources_in(*folders):
    paths = [path for folder in folders for pattern in ("*.cpp", "*.h") for path in (ROOT / folder).rglob(pattern)]
    return {str(path.relative_to(ROOT)): path.read_text() for path in paths}


def test_one_file_includes_the_systems_headers():
    # The standard library's headers have no ending, and other libraries' lie in folders of their own.
    system_header = re.compile(r"#include <((sys/|linux/)?(?!miniz|mimalloc|onnx_)\w+\.h|csignal)>|\"/proc/")
    sources = sources_in("src", "passes", "include", "python/src")
    # Raw strings hold the C that we generate.
    sources = {name: re.sub(r'(?s)R"\(.*?\)"', "", text) for name, text in sources.items()}
    assert [name for name, text in sources.items() if system_header.search(text)] == ["src/base/system.cpp"]


def test_only_front_ends_and_the_reference_of_steps_spell_flags():
    literal = r'"(?:[^"\\\n]|\\.)*"'
    reference = re.compile(rf"\.(summary|details|description) =(\s*{literal})+")
    flag_or_command = re.compile(r"(?<![\w-])(--[a-z]|-o\b)|onnxcut (inspect|compare|split|list)\b|\\n +onnxcut ")
    front_ends = ("src/cli/", "src/inspect/", "src/job/")
    sources = {name: text for name, text in sources_in("passes", "src").items() if not name.startswith(front_ends)}
    assert len(sources) > 400
    for name, text in sources.items():
        code = reference.sub("", text) if name.startswith("passes/steps/") else text
        assert not list(filter(flag_or_command.search, re.findall(literal, code))), name
