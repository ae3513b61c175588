"""Weights in files of their own, and writing that is all or nothing."""

import ctypes
import itertools
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import assert_same_results, parse

MODEL = parse(
    "g (float[2,32] x) => (float[2,32] y) { a = Identity(x) t = Transpose(v) b = MatMul(a, t) c = Sin(b) y = MatMul(c, w) }",
    v=np.random.default_rng(0).standard_normal((32, 32), np.float32),
    w=np.random.default_rng(1).standard_normal((32, 32), np.float32),
)


def save_external(path: Path, location: str = "", **options) -> Path:
    path.parent.mkdir(exist_ok=True, parents=True)
    model = onnx.ModelProto.FromString(MODEL.SerializeToString())
    onnx.save(model, path, save_as_external_data=True, location=location or path.name + ".data", **options)
    return path


def set_entry(path: Path, key: str, value: str) -> None:
    model = onnx.load(path, load_external_data=False)
    for entry in (entry for tensor in model.graph.initializer for entry in tensor.external_data if entry.key == key):
        entry.value = value
    path.write_bytes(model.SerializeToString())


def files(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def assert_whole(path: Path) -> None:
    onnx.checker.check_model(path, full_check=True)
    assert_same_results(MODEL, onnx.load(path), tolerance=1e-4)


def save_large(path: Path, megabytes: int) -> Path:
    """Its weights are in a sparse file, which takes no disk space."""
    model, count = parse("g (int64[1] x) => (uint8[1] y) { y = Gather(w, x) }"), megabytes << 20
    tensor = model.graph.initializer.add(name="w", data_type=onnx.TensorProto.UINT8, dims=[count])
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=path.name + ".data")
    path.write_bytes(model.SerializeToString())
    with open(f"{path}.data", "wb") as data:
        data.truncate(count)
    return path


@pytest.mark.parametrize("options", [{}, {"all_tensors_to_one_file": False}], ids=["one file", "a file each"])
def test_external_data_is_read_and_written(onnxcut, options):
    source = save_external(onnxcut.folder / "in/model.onnx", **options)
    before = files(source.parent)
    onnxcut(source, "-o", "out.onnx")
    assert files(source.parent) == before
    assert sorted(files(onnxcut.folder)) == ["out.onnx", "out.onnx.data"]
    assert_whole(onnxcut.folder / "out.onnx")


def test_a_hugging_face_cache_works(onnxcut):
    blobs, snapshot = onnxcut.folder / "blobs", onnxcut.folder / "snapshots/1234/onnx"
    save_external(snapshot / "model.onnx", "model.onnx_data")
    blobs.mkdir()
    for number, link in enumerate(list(snapshot.iterdir())):
        link.rename(blobs / str(number))
        link.symlink_to(f"../../../blobs/{number}")
    before = files(blobs)
    onnxcut(snapshot / "model.onnx", "-o", snapshot / "model.onnx")
    assert_whole(snapshot / "model.onnx")
    assert files(blobs) == before


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("location", "gone.bin", "gone.bin' is missing"),
        ("location", "", "no valid name"),
        ("location", "model.onnx.data\0x", "no valid name"),
        ("location", "../secret.bin", "outside the model's folder"),
        ("location", "sub/../../secret.bin", "outside the model's folder"),
        ("location", "{folder}/secret.bin", "outside the model's folder"),
        ("location", "link.bin", "a link that leads outside"),
        ("location", "up/secret.bin", "a link that leads outside"),
        ("offset", "8000", "too short"),
        ("offset", str(2**64 - 1), "too short"),
        ("offset", "-1", "not a count of bytes"),
        ("length", "12", "holds 12 bytes"),
    ],
)
def test_bad_external_data_is_refused(onnxcut, key, value, cause):
    source = save_external(onnxcut.folder / "in/model.onnx")
    (onnxcut.folder / "secret.bin").write_bytes(bytes(10_000))
    (source.parent / "link.bin").symlink_to("../secret.bin")
    (source.parent / "up").symlink_to("..")
    set_entry(source, key, value.format(folder=onnxcut.folder))
    assert cause in onnxcut.refuses(source)
    assert list(files(onnxcut.folder)) == ["secret.bin"]


def test_writing_in_place_leaves_one_data_file(onnxcut):
    source = save_external(onnxcut.folder / "model.onnx")
    source.chmod(0o600)
    for data in ["model.onnx.data"] * 2:
        onnxcut("model.onnx", "-o", "model.onnx")
        assert sorted(files(onnxcut.folder)) == ["model.onnx", data]
        assert_whole(source)
        assert {path.stat().st_mode & 0o777 for path in (source, onnxcut.folder / data)} == {0o600}


def test_data_that_another_model_needs_stays(onnxcut):
    source = save_external(onnxcut.folder / "model.onnx")
    shutil.copy(source, onnxcut.folder / "backup.onnx")
    onnxcut("backup.onnx", "-o", "model.onnx")
    onnxcut("model.onnx", "-o", "model.onnx")
    assert_whole(source)
    assert_whole(onnxcut.folder / "backup.onnx")


def test_data_that_no_model_needs_gives_up_its_name(onnxcut):
    (onnxcut.folder / "out.onnx.data").write_text("left over")
    onnxcut(save_external(onnxcut.folder / "in/model.onnx"), "-o", "out.onnx")
    assert sorted(files(onnxcut.folder)) == ["out.onnx", "out.onnx.data"]
    assert_whole(onnxcut.folder / "out.onnx")


def test_a_numbered_data_file_goes_back_to_the_usual_name(onnxcut):
    source = save_external(onnxcut.folder / "model.onnx", "model.onnx.1.data")
    onnxcut(source, "-o", source)
    assert sorted(files(onnxcut.folder)) == ["model.onnx", "model.onnx.data"]
    assert_whole(source)


def test_being_killed_at_any_step_leaves_a_whole_model(onnxcut):
    library = onnxcut.folder / "kill.so"
    compiler = ["gcc", "-D_GNU_SOURCE", "-shared", "-fPIC", Path(__file__).with_name("kill_at_step.c"), "-o", library]
    subprocess.run([*compiler, "-ldl"], check=True)
    for step in itertools.count(1):
        source = save_external(onnxcut.folder / f"{step}/model.onnx")
        settings = {"LD_PRELOAD": str(library), "KILL_AT_STEP": str(step), "ASAN_OPTIONS": "verify_asan_link_order=0"}
        done = subprocess.run([onnxcut.binary, source, "-o", source, "-q"], env=os.environ | settings)
        assert done.returncode in (0, -signal.SIGKILL)
        assert_whole(source)
        onnxcut(source, "-o", source)
        assert_whole(source)
        assert sorted(name for name in files(source.parent) if name[0] != ".") == ["model.onnx", "model.onnx.data"]
        if done.returncode == 0:
            break
    assert step > 5


@pytest.mark.parametrize(
    ("output", "cause"),
    [("model.onnx.data", "weights of the input"), ("pipe", "not a regular file"), ("no/out.onnx", "does not exist")],
)
def test_an_output_that_cannot_be_is_refused(onnxcut, output, cause):
    save_external(onnxcut.folder / "model.onnx")
    os.mkfifo(onnxcut.folder / "pipe")
    before = files(onnxcut.folder)
    assert cause in onnxcut("model.onnx", "-o", output, status=2).stderr
    assert files(onnxcut.folder) == before


def fill_disk() -> None:
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))


def obey_permissions() -> None:
    """Root may write anywhere, unless it gives that up."""
    drop_capability, override_permissions = 24, 1
    ctypes.CDLL(None).prctl(drop_capability, override_permissions)


@pytest.mark.parametrize("output", ["model.onnx", "earlier.onnx", "new.onnx"])
@pytest.mark.parametrize(("obstacle", "mode"), [(fill_disk, 0o700), (obey_permissions, 0o500)])
def test_a_write_that_fails_changes_nothing(onnxcut, output, obstacle, mode):
    source = save_external(onnxcut.folder / "model.onnx")
    save_external(onnxcut.folder / "earlier.onnx")
    before = files(onnxcut.folder)
    onnxcut.folder.chmod(mode)
    command = [onnxcut.binary, source, "-o", onnxcut.folder / output]
    done = subprocess.run(command, preexec_fn=obstacle, capture_output=True, text=True)
    onnxcut.folder.chmod(0o700)
    assert (done.returncode, "cannot write" in done.stderr) == (2, True), done.stderr
    assert files(onnxcut.folder) == before


def bytes_written(process: subprocess.Popen) -> int:
    return int(Path(f"/proc/{process.pid}/io").read_text().split("wchar:")[1].split()[0])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_being_stopped_in_mid_write_changes_nothing(onnxcut, number):
    source = save_large(onnxcut.folder / "model.onnx", 4096)
    before = source.read_bytes(), os.stat(f"{source}.data").st_mtime_ns
    command = [onnxcut.binary, source, "-o", source]
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        while process.poll() is None and bytes_written(process) < 1 << 20:
            pass
        process.send_signal(number)
    assert process.returncode in (-number, 128 + number)
    assert sorted(os.listdir(onnxcut.folder)) == ["model.onnx", "model.onnx.data"]
    assert (source.read_bytes(), os.stat(f"{source}.data").st_mtime_ns) == before


def overwrite(path: Path) -> None:
    with path.open("r+b") as file:
        file.write(b"other weights")


def overwrite_keeping_times(path: Path) -> None:
    status = path.stat()
    overwrite(path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize("change", [overwrite, overwrite_keeping_times, lambda path: os.truncate(path, 0)])
@pytest.mark.parametrize("halves", [False, True], ids=["copied by the system", "read by onnxcut"])
def test_an_input_that_changes_during_the_run_is_an_error(onnxcut, change, halves):
    count, size = 256, 1 << 20
    model = parse(
        f"g (float[{size}] x) => (float[{size}] y) {{ y = Sum(x, {', '.join(f'w{i}' for i in range(count))}) }}"
    )
    for i in range(count):
        tensor = model.graph.initializer.add(name=f"w{i}", data_type=onnx.TensorProto.FLOAT, dims=[size])
        tensor.data_location = onnx.TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="weights")
    onnx.save(model, source := onnxcut.folder / "model.onnx")
    np.ones(size, np.float32).tofile(weights := onnxcut.folder / "weights")
    os.utime(weights, (0, 0))
    (recipe := onnxcut.folder / "half.json").write_text('{"steps": [{"step": "float16", "measure": false}]}')
    flags = ["--no-simplify", *(["--recipe", recipe] if halves else [])]
    with subprocess.Popen(
        [onnxcut.binary, source, "-o", onnxcut.folder / "out.onnx", *flags], stderr=subprocess.PIPE
    ) as process:
        while process.poll() is None and bytes_written(process) < 1 << 20:
            pass
        change(weights)
        assert b"has been written to" in process.stderr.read()
    assert process.returncode == 2
    assert sorted(os.listdir(onnxcut.folder)) == ["half.json", "model.onnx", "weights"]


def test_a_result_over_2_gb_goes_external(onnxcut):
    """The input holds its weights inside itself, in a hole at its end."""

    def opening(number: int, fields: bytes) -> bytes:
        """Of a field that goes on to the end of the file."""
        length = onnx.ModelProto(ir_version=len(fields) + size).SerializeToString()[1:]
        return bytes([number << 3 | 2]) + length + fields

    model, size = parse("g (int64[1] x) => (uint8[1] y) { y = Gather(w, x) }"), 2**31
    tensor = onnx.TensorProto(name="w", data_type=onnx.TensorProto.UINT8, dims=[size]).SerializeToString()
    graph = model.graph.SerializeToString() + opening(5, tensor + opening(9, b""))
    model.ClearField("graph")
    with (onnxcut.folder / "model.onnx").open("wb") as file:
        file.write(model.SerializeToString() + opening(7, graph))
        file.seek(size - 3, os.SEEK_CUR)
        file.write(b"end")
    onnxcut("model.onnx", "-o", "out.onnx")
    onnx.checker.check_model(onnxcut.folder / "out.onnx")
    with (onnxcut.folder / "out.onnx.data").open("rb") as data:
        os.remove(data.name)
        data.seek(size - 3)
        assert data.read() == b"end"


def test_reading_small_tensors_keeps_none_of_the_file_resident(onnxcut):
    """The system maps the pages around each one too, here 128 MB in all."""
    count, spacing = 2048, 64 << 10
    model = parse(f"g (float[4] x) => (float[4] y) {{ y = Sum(x, {', '.join(f'w{i}' for i in range(count))}) }}")
    with (onnxcut.folder / "weights").open("wb") as weights:
        for i in range(count):
            tensor = model.graph.initializer.add(name=f"w{i}", data_type=onnx.TensorProto.FLOAT, dims=[4])
            tensor.data_location = onnx.TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value="weights")
            tensor.external_data.add(key="offset", value=str(i * spacing))
            weights.write(np.full(4, i, np.float32).tobytes().ljust(spacing))
    (onnxcut.folder / "model.onnx").write_bytes(model.SerializeToString())

    def peak_megabytes(*words: str) -> float:
        """Through a small process, since a child starts with the peak of its parent."""
        meter = "import os, sys; print(os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)[2].ru_maxrss)"
        command = [sys.executable, "-c", meter, onnxcut.binary, *words, "-q"]
        return int(subprocess.run(command, cwd=onnxcut.folder, capture_output=True, check=True).stdout) / 1024

    grown = peak_megabytes("model.onnx", "-o", "out.onnx") - peak_megabytes("model.onnx", "--no-simplify", "--dry-run")
    assert (onnxcut.folder / "out.onnx").exists()
    assert grown < 80
