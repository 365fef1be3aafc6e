import onnx
import pytest

from models import build, conv, node, parse

GOOD = conv().SerializeToString()


def graph_of(*nodes):
    return build(nodes, {"x": [2]}, {"y": [2]}).SerializeToString()


def with_short_weights():
    model = conv()
    model.graph.initializer[0].raw_data = b"1234"
    return model.SerializeToString()


def with_external_weights(location):
    model = conv()
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], location)
    model.graph.initializer[0].ClearField("raw_data")
    return model.SerializeToString()


def nested(depth):
    inner = node("Neg", ["x"], ["y0"])
    for level in range(depth):
        branch = build([inner], {}, {f"y{level}": [2]}).graph
        inner = node("If", ["x"], [f"y{level + 1}"], then_branch=branch)
    return graph_of(inner, node("Neg", ["x"], ["y"]))


def with_input(shape):
    return build([node("Neg", ["x"], ["y"])], {"x": shape}, {"y": shape}).SerializeToString()


FILES = {
    "nest deeper than the limit": nested(25),
    "has rank 33": with_input([1] * 33),
    "the limit is 2^32": with_input([1 << 20, 1 << 20]),
    "No such file": None,
    "empty": b"",
    "truncated": GOOD[: len(GOOD) // 2],
    "is truncated": GOOD[:-6],
    "not an ONNX model": b"Dear reader,\nthis is a letter.\n",
    "zip archive": b"PK\x03\x04" + bytes(64),
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
    "never defined": graph_of(node("Relu", ["nowhere"], ["y"])),
    "defined twice": graph_of(node("Relu", ["x"], ["y"]), node("Neg", ["x"], ["y"])),
    "cycle": graph_of(node("Relu", ["z"], ["y"]), node("Neg", ["y"], ["z"])),
    "has 4 bytes": with_short_weights(),
    "needs external data": with_external_weights("lost.bin"),
    "outside": with_external_weights("sub/../../secret.bin"),
}


def refuse(tensormend, folder, arguments, cause):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    result = tensormend(*arguments, status=2)
    assert result.stdout == ""
    assert result.stderr.count("\n") == 1
    assert cause in result.stderr
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize("cause", FILES)
@pytest.mark.parametrize("command", ["optimize", "verify", "bench", "mutants", "show"])
def test_a_bad_file(tensormend, tmp_path, command, cause):
    (tmp_path / "good.onnx").write_bytes(GOOD)
    if FILES[cause] is not None:
        (tmp_path / "bad.onnx").write_bytes(FILES[cause])
    second = [] if command in ("mutants", "show") else ["good.onnx"]
    refuse(tensormend, tmp_path, [command, "bad.onnx", *second], cause)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "command is needed"),
        ("optimise in.onnx out.onnx", "optimise"),
        ("optimize in.onnx", "OUT is required"),
        ("optimize in.onnx out.onnx --fast", "--fast"),
        ("optimize in.onnx out.onnx --threads 0", "--threads"),
        ("optimize in.onnx out.onnx --tolerance nan", "--tolerance"),
        ("optimize in.onnx out.onnx --time-limit -1", "--time-limit"),
        ("optimize in.onnx out.onnx --skip winograd", "toom-cook"),
        ("optimize in.onnx out.onnx --report r.txt", ".json"),
        ("optimize in.onnx out.onnx --report nowhere/r.json", "cannot write"),
        ("optimize in.onnx nowhere/out.onnx", "cannot write"),
        ("optimize in.onnx .", "not a regular file"),
        ("optimize in.onnx ./in.onnx", "same file as the input"),
        ("optimize in.onnx r.json --report r.json", "same file as the output"),
        ("optimize . out.onnx", "folder"),
        ("optimize in.onnx out.onnx --input-shape x", "as in x:1,3,224,224"),
        ("optimize in.onnx out.onnx --input-shape x:1,-8", "as in x:1,3,224,224"),
        ("optimize in.onnx out.onnx --input-shape z:1", 'it has ["x"]'),
        ("optimize in.onnx out.onnx --input-shape x:2,8,32,32", "does not fit"),
        ("optimize in.onnx out.onnx --input x=in.onnx", "not a .npy file"),
        ("optimize in.onnx out.onnx --max-growth 0.5", "at least 1"),
        ("optimize in.onnx out.onnx --ort-library in.onnx", "cannot load ONNX Runtime"),
        ("optimize in.onnx out.onnx --provider tpu", "cuda"),
    ],
)
def test_a_bad_command_line(tensormend, tmp_path, line, cause):
    (tmp_path / "in.onnx").write_bytes(GOOD)
    refuse(tensormend, tmp_path, line.split(), cause)


def test_external_data_follows_links_only_within_a_download_cache(tensormend, tmp_path):
    for name in ("blobs", "snapshot", "archive"):
        (tmp_path / name).mkdir()
    model = parse("g (float[4, 64] x) => (float[4, 64] y) { y = MatMul(x, w) }", w=(64, 64))
    onnx.save(model, tmp_path / "blobs/model.onnx", save_as_external_data=True, location="data")
    (tmp_path / "snapshot/model.onnx").symlink_to("../blobs/model.onnx")
    (tmp_path / "archive/model.onnx").write_bytes((tmp_path / "blobs/model.onnx").read_bytes())
    for name in ("snapshot", "archive"):
        (tmp_path / name / "data").symlink_to("../blobs/data")
    assert "matmul" in tensormend("show", "snapshot/model.onnx").stdout
    assert "symbolic link" in tensormend("show", "archive/model.onnx", status=2).stderr
