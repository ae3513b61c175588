"""Flags, exit statuses, the summary and the terminal."""

import os
import pty
import re
import subprocess

import numpy as np
import onnx
import pytest
from support import ROOT, assert_same_results, op_types, parse, run, shapes

CHAIN = "g (float[batch,3] x) => (float[batch,3] y) { a = Identity(x) b = Relu(a) y = Neg(b) }"


def test_the_default_output_lies_beside_the_model(onnxcut):
    (onnxcut.folder / "sub").mkdir()
    source = onnxcut.save(CHAIN, "sub/Net.v2.ONNX")
    before = source.read_bytes()
    result = onnxcut("sub/Net.v2.ONNX")
    assert op_types(onnx.load(onnxcut.folder / "sub/Net.v2.cut.onnx")) == ["Relu", "Neg"]
    assert source.read_bytes() == before
    assert result.stderr == ""
    for line in (
        "operators +3 -> 2",
        r"inputs +x +float32\[batch,3\]",
        r"outputs +y +float32\[batch,3\]",
        "Net.v2.cut",
    ):
        assert re.search(line, result.stdout)


def test_a_second_positional_argument_is_refused(onnxcut):
    other = onnxcut.save(CHAIN, "other.onnx")
    before = other.read_bytes()
    assert "unexpected argument 'other.onnx'" in onnxcut(onnxcut.save(CHAIN), "other.onnx", status=2).stderr
    assert other.read_bytes() == before


def test_the_output_may_be_the_input(onnxcut):
    source = onnxcut.save(CHAIN)
    onnxcut(source, "-o", source)
    assert op_types(onnx.load(source)) == ["Relu", "Neg"]


def test_dry_run_and_quiet(onnxcut):
    assert "no file was written" in onnxcut(onnxcut.save(CHAIN), "--dry-run").stdout
    assert os.listdir(onnxcut.folder) == ["model.onnx"]
    assert onnxcut("model.onnx", "-q").stdout == ""
    assert "remove_identity" in onnxcut("model.onnx", "-v").stdout


def test_json_tells_the_truth_about_the_file(onnxcut):
    report = onnxcut(ROOT / "tests/models/tv_retinanet.onnx", "-o", "out.onnx", "--json").json
    result = onnx.load(onnxcut.folder / "out.onnx")
    assert report["before"]["operators"] == 1250
    assert report["after"]["operators"] == len(op_types(result))
    assert report["after"]["bytes"] == (onnxcut.folder / "out.onnx").stat().st_size
    assert [port["name"] for port in report["after"]["outputs"]] == [value.name for value in result.graph.output]
    assert [step["step"] for step in report["steps"]] == ["simplify"]
    assert any("--static" in note for note in report["notes"])


def test_errors_are_json_too(onnxcut):
    result = onnxcut("missing.onnx", "--json", status=2)
    assert result.json["status"] == 2
    assert "missing.onnx" in result.json["error"]
    assert len(result.stderr.splitlines()) == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--ouputs", "y"], "did you mean '--outputs'"),
        (["--opset", "new"], "--opset takes an integer"),
        (["--opset", "1,3"], "--opset takes an integer, not '1,3'"),
        (["--opset", "13.5"], "--opset takes an integer"),
        (["--opset", ""], "--opset takes an integer"),
        (["--opset"], "--opset"),
        (["--verify", "--no-verify"], "exclude each other"),
        (["--target", "tflit"], "did you mean 'tflite'"),
        (["--recipe", "statik"], "did you mean 'static'"),
        (["--target", "tflite", "--target", "npu"], "--target"),
        (["--skip", "no_such_rule_at_all"], "no rule 'no_such_rule_at_all'"),
        (["--no-simplify", "--skip", "no_such_rule_at_all"], "no rule"),
        (["--set", "iou=0.5"], "no recipe in this run has the parameter 'iou'"),
        (["--set", "iou"], "NAME=VALUE"),
        (["--dim", "batch"], "NAME=SIZE"),
        (["--dim", "bach=1"], "did you mean 'batch'"),
        (["--dim", "batch=1.5"], "is no size"),
        (["--dim", "batch=-2"], "is no size"),
        (["--dim", "batch=1", "--dim", "batch=2"], "given twice"),
        (["--input-shape", "x:1,3,4"], "takes 2 sizes, not 3"),
        (["--input-shape", "z:1,3"], "no input 'z'"),
        (["--input-shape", "x:99999999999,99999999999"], ""),
        (["--tensor-type", "b"], "NAME:TYPE:SIZES"),
        (["--outputs", "b", "--tensor-type", "b:int32:1,3"], "is float32[batch,3], not int32[1,3]"),
    ],
)
def test_bad_usage(onnxcut, flags, message):
    error = onnxcut.refuses(CHAIN, *flags)
    assert message in error
    assert len(error.splitlines()) == 1


def test_help_version_and_no_arguments(onnxcut):
    text = onnxcut("--help").stdout
    for word in ("EXAMPLES", "--input-shape", "--static", "onnxcut split", "onnxcut list"):
        assert word in text
    assert "--at" in onnxcut("split", "--help").stdout
    assert re.fullmatch(
        r"onnxcut [\d.]+ \(ONNX 1\.\d+[\d.]*, ONNX Runtime 1\.\d+[\d.]*\)\n", onnxcut("--version").stdout
    )
    assert "--help" in onnxcut(status=2).stderr
    assert "did you mean 'inspect'" in onnxcut("inspct", "model.onnx", status=2).stderr


def test_every_flag_is_documented(onnxcut):
    page = (ROOT / "docs/command-line.md").read_text()
    for command in ([], ["split"], ["list"]):
        for flag in re.findall(r"(?<![\w-])--[a-z-]+", onnxcut(*command, "--help").stdout):
            assert flag in page


@pytest.mark.parametrize(
    "flags", [["--input-shape", "x:0:2,n"], ["--input-shape=x:0:[2, n]"], ["--input-shape", "2,n"]]
)
def test_input_shape(onnxcut, flags):
    model = parse("g (float[a,b] x) => (float[a,b] y) { y = Relu(x) }")
    model.graph.input[0].name = model.graph.node[0].input[0] = "x:0"
    result = onnxcut.apply(model, *flags)
    assert shapes(result.graph.input) == {"x:0": [2, "n"]}
    assert shapes(result.graph.output)["y"][0] == 2


def test_dim_applies_everywhere_and_lets_shapes_fold(onnxcut):
    model = parse("g (float[n,3] x, float[n,1] z) => (float[n,3] y, int64[2] s) { y = Add(x, z) s = Shape(y) }")
    result = onnxcut.apply(model, "--dim", "n=4")
    assert shapes(result.graph.input) == {"x": [4, 3], "z": [4, 1]}
    assert "Shape" not in op_types(result)
    assert_same_results(model, result, {"x": np.ones((4, 3), np.float32), "z": np.ones((4, 1), np.float32)})


def test_a_fixed_size_can_change_where_the_model_allows_it(onnxcut):
    result = onnxcut.apply("g (float[1,3] x) => (float[1,3] y) { y = Relu(x) }", "--input-shape", "x:n,3")
    assert shapes(result.graph.output) == {"y": ["n", 3]}
    baked = "g (float[1,6] x) => (float[1,2,3] y) <int64[3] s = {1,2,3}> { y = Reshape(x, s) }"
    assert "Reshape" in onnxcut.refuses(baked, "--input-shape", "x:2,6", status=1)


def test_flags_apply_in_a_fixed_order(onnxcut):
    onnxcut.apply(CHAIN, "--json", "--outputs", "b", "--dim", "batch=2", "--freeze-inputs", steps=[{"step": "fold"}])
    order = [step["step"] for step in onnxcut.last.json["steps"]]
    assert order == ["freeze_inputs", "set_shape", "cut", "fold", "simplify"]


def test_no_simplify_skip_and_exact(onnxcut):
    assert op_types(onnxcut.apply(CHAIN, "--no-simplify")) == ["Identity", "Relu", "Neg"]
    source = ROOT / "tests/models/tv_retinanet.onnx"
    classes = {rule["name"]: rule["class"] for rule in onnxcut("list", "rules", "--json").json["rules"]}
    fired = [name for name in onnxcut(source, "--dry-run", "--json", "--exact").json["rules"] if name in classes]
    assert {classes[name] for name in fired} == {"bit-exact"}
    assert fired[-1] not in onnxcut(source, "--dry-run", "--json", "--skip", fired[-1]).json["rules"]


def test_overridable_initializers_stay_until_they_are_frozen(onnxcut):
    model = parse("g (float[2] x, float[2] w = {1, 2}) => (float[2] y) { n = Neg(w) y = Mul(x, n) }")
    assert op_types(onnxcut.apply(model)) == ["Neg", "Mul"]
    assert "--freeze-inputs" in onnxcut.last.stdout
    frozen = onnxcut.apply(model, "--freeze-inputs")
    assert (op_types(frozen), list(shapes(frozen.graph.input))) == (["Mul"], ["x"])
    assert run(frozen, {"x": np.float32([1, 1])})["y"].tolist() == [-1, -2]
    assert "--freeze-inputs" not in onnxcut.last.stdout


@pytest.mark.parametrize(("trap", "note"), [("vendor_operator", "does not know"), ("bloat_tile", "grown too much")])
def test_the_summary_says_what_was_left_alone(onnxcut, trap, note):
    text = (ROOT / f"tests/traps/{trap}.onnxtxt").read_text().split("\n", 1)[1]
    assert note in onnxcut(onnxcut.save(text.replace("Gelu", "Unheard"))).stdout


@pytest.mark.parametrize("name", ["\x1b[31mred\n", "[a,b]", "${x}", "re:^(x)", "é 名", "it's", "{}", "123"])
def test_odd_names_can_be_named_and_stay_text(onnxcut, name):
    model = parse(CHAIN)
    model.graph.node[1].output[0] = model.graph.node[2].input[0] = name
    assert list(shapes(onnxcut.apply(model, "--outputs", name).graph.output)) == [name]
    assert "\x1b" not in onnxcut.last.stdout
    assert onnxcut("model.onnx", "--outputs", name, "--json").json["after"]["outputs"][0]["name"] == name


def on_a_terminal(onnxcut, *words, **environment):
    ours, theirs = pty.openpty()
    variables = {key: value for key, value in os.environ.items() if key != "NO_COLOR"} | {"TERM": "xterm"} | environment
    subprocess.run([onnxcut.binary, *words], stdout=theirs, stderr=theirs, env=variables, cwd=onnxcut.folder)
    text = os.read(ours, 1 << 16).decode()
    os.close(ours), os.close(theirs)
    return text


def test_colour_only_on_a_terminal(onnxcut):
    assert "\x1b[" not in onnxcut(onnxcut.save(CHAIN)).stdout
    assert "\x1b[" in on_a_terminal(onnxcut, "model.onnx")
    assert "\x1b[" not in on_a_terminal(onnxcut, "model.onnx", NO_COLOR="1")
    assert "\x1b[" not in on_a_terminal(onnxcut, "missing.onnx", NO_COLOR="1")
    assert "\x1b[" not in on_a_terminal(onnxcut, "model.onnx", "--json")


def test_list(onnxcut):
    tables = onnxcut("list", "--json").json
    text = onnxcut("list").stdout
    assert all(row["name"] in text for table in ("steps", "rules", "recipes") for row in tables[table])
    assert onnxcut("list", "recipes", "--show", "static").stdout == (ROOT / "recipes/static.json").read_text()
    assert "did you mean 'steps'" in onnxcut("list", "step", status=2).stderr


def test_verbose_logs_each_stage_on_standard_error(onnxcut):
    model = onnxcut.save("g (float[2] x) => (float[2] y) { y = Neg(x) }")
    stages = [line.split(" ", 1)[1] for line in onnxcut(model, "-v").stderr.splitlines()]
    assert stages.index("reading") < stages.index("rewriting")
    assert onnxcut(model).stderr == ""


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("simplify model.onnx", "no command or file 'simplify'; to simplify or cut, start with the model"),
        ("model", "did you mean 'model.onnx'"),
        ("model.onnx inspect", "the command comes first: onnxcut inspect model.onnx"),
        ("model.onnx --input-shape x=1,3", "with a colon"),
        ("model.onnx --input-shape x[1,3]", "with a colon"),
        ("model.onnx --input-shape x 1,3", "--input-shape takes one NAME:1,3,h,w, without spaces"),
        ("model.onnx --output a b", "did you mean '--outputs'"),
        ("model.onnx --outputs a,b", "give each name on its own: --outputs a b"),
        ("model.onnx --outputs a out.onnx", "say so: -o out.onnx"),
        ("model.onnx --outputs zzzzzzzz", "onnxcut inspect model.onnx --find REGEX"),
        ("model.onnx --skip zzzzzzzz", "onnxcut list rules"),
        ("model.onnx --outputs", "--outputs needs its NAME"),
        ("model.onnx --opset 13 --opset 14", "--opset may be given only once"),
        ("model.onnx --set iou=0.5", "--set goes with --recipe"),
        ("model.onnx --recipe mine", "did you mean 'mine.json'"),
        ("join", "FOLDER is required"),
        ("inspect", "MODEL is required"),
        ("inspect model.onnx list", "unexpected argument 'list'"),
        ("inspect model.onnx -- other.onnx", "unexpected argument 'other.onnx'"),
        ("inspect model.onnx --static", "unknown option '--static'; it goes with `onnxcut MODEL` or `onnxcut split`"),
        ("model.onnx --fp16", "unknown option '--fp16'; write --recipe float16"),
        ("model.onnx --int32", "write --recipe int32"),
        ("model.onnx out.onnx --overwrite-input-shape x:1,2", "write --input-shape"),
        ("--input_onnx_file_path model.onnx", "name the model first"),
        ("model.onnx --input_shape=x:1,2", "did you mean '--input-shape'"),
        ("model.onnx --inspect", "the command comes first: onnxcut inspect"),
        ("compare model.onnx model.onnx --rtol 0,001", "--rtol takes a number, not '0,001'"),
        ("compare model.onnx model.onnx --atol nan", "--atol cannot be negative"),
        ("split model.onnx --att a", "did you mean '--at'"),
        ("inspect model.onnx --find *a", "write .* for any text"),
    ],
)
def test_a_typing_mistake_is_told_its_way_out(onnxcut, words, message):
    onnxcut.save(CHAIN)
    (onnxcut.folder / "mine.json").write_text('{"steps": []}')
    assert message in onnxcut(*words.split(), status=2).stderr


def test_each_flag_of_the_peers_is_told_ours(onnxcut):
    page = (ROOT / "docs/coming-from.md").read_text().split("## onnxsim 0.8")[1]
    flags = set(
        re.findall(r"--[\w-]+", " ".join(line.split("|")[1] for line in page.splitlines() if line[:3] == "| `"))
    )
    assert len(flags) > 30
    for flag in flags - set(re.findall(r"--[\w-]+", onnxcut("--help").stdout)):
        assert not re.search("see --help|did you mean", onnxcut("model.onnx", flag, status=2).stderr), flag


def test_what_is_left_unfolded_is_named(onnxcut):
    tiled = parse(
        "g (float[n,1] x) => (float[n,m] y) { k = Tile(w, size) y = Mul(x, k) }",
        w=np.float32([1, 2]),
        size=np.int64([50000]),
    )
    assert "Left the Tile node that gives 'k', of float32[100000], unfolded" in onnxcut(onnxcut.save(tiled)).stdout
    shared = parse(
        "g (float[1,64,1,1] x) => (float[1,128,1,1] y, float[1,128,1,1] z) { c = Conv(x, w) y = Mul(c, two) n = Neg(x) z = Conv(n, w) }",
        w=np.ones((128, 64, 1, 1), np.float32),
        two=np.float32(2),
    )
    assert "unfolded," not in onnxcut(onnxcut.save(shared)).stdout


def test_a_leading_zero_does_not_make_a_number_octal(onnxcut):
    assert onnxcut.apply(CHAIN, "--opset", "016").opset_import[0].version == 16


def test_tensors_and_files_may_be_named_like_subcommands(onnxcut):
    model = onnxcut.save("g (float[2] x) => (float[2] y) { list = Relu(x)  split = Neg(list)  y = Exp(split) }")
    assert list(shapes(onnxcut.apply(model, "--outputs", "list", "split").graph.output)) == ["list", "split"]
    onnxcut("split", model, "--at", "list", "split", "-o", "compare")
    onnxcut(model, "-o", "split.onnx")
    onnxcut("split.onnx", "-o", "split.list")
    onnxcut("split.list")
    assert {"compare", "split.list.cut.onnx"} <= set(os.listdir(onnxcut.folder))


def test_an_output_file_that_is_named_like_a_tensor_gets_a_note(onnxcut):
    assert "give --outputs" in onnxcut(onnxcut.save(CHAIN), "--output", "b").stdout


def test_letter_case_does_not_matter_in_words(onnxcut):
    assert shapes(onnxcut.apply(CHAIN, "--input-shape", "x:2X3", "--target", "TFLite").graph.input) == {"x": [2, 3]}
    recipe = '{"params": {"on": true}, "steps": [{"step": "Cut", "outputs": "b", "if": "${on}"}]}'
    (onnxcut.folder / "r.json").write_text(recipe)
    for word, output in (("True", "b"), ("False", "y")):
        assert list(shapes(onnxcut.apply(CHAIN, "--recipe", "r.json", "--set", f"on={word}").graph.output)) == [output]
