import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

from models import assert_same_function, parse

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/rules.md").read_text()
TENSAT = ROOT.parent / "shared/data/tensat-rules"

RIGHT = "rule right {\n  add(a, b) => add(b, a)\n}\n"
WRONG = "rule wrong {\n  matmul(a, b) => matmul(b, a)\n}\n"
EMPTY = "rule empty {\n  x = input[n]\n  x => x\n  if n < 1\n}\n"


@pytest.fixture
def audit(tensormend, tmp_path):
    def run(text, *options, status=0):
        (tmp_path / "my.rules").write_bytes(text.encode())
        return tensormend("verify-rules", "my.rules", *options, status=status)

    return run


def verdicts(result):
    return [(r["name"], r["line"], r["verdict"]) for r in json.loads(result.stdout)["rules"]]


@pytest.mark.parametrize(
    ("text", "status"), [(RIGHT, 0), (RIGHT + EMPTY, 3), (RIGHT + EMPTY + WRONG, 1)]
)
def test_the_status_is_that_of_the_worst_verdict(audit, text, status):
    expected = [("right", 1, "proved"), ("empty", 4, "undecided"), ("wrong", 9, "refuted")]
    assert verdicts(audit(text, "--json", status=status)) == expected[: text.count("rule ")]


def test_both_reports_state_what_was_assumed(audit, tmp_path):
    text = audit(RIGHT + WRONG, "--report", "r.json", status=1).stdout
    report = json.loads((tmp_path / "r.json").read_text())
    assert report["version"] == 1
    assert all(assumption in text for assumption in report["assumptions"])
    assert "rank(a) 0 1 2 3 4" in text
    right, wrong = report["rules"]
    assert right["covered"]["rank(a)"] == list("01234")
    assert right["counterexample"] is None
    assert wrong["counterexample"]["left_shape"] != wrong["counterexample"]["right_shape"]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (RIGHT + WRONG, []),
        ("(relu ?a)=>(relu ?a)\n(relu ?a)=>(ewadd ?a ?a)\n", ["--format", "tensat"]),
    ],
)
@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", " # é => }\n") + "\n\n# the end",
        lambda text: text.replace(" ", "\t").rstrip(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(audit, text, options, change):
    expected = verdicts(audit(text, "--json", *options, status=1))
    assert verdicts(audit(change(text), "--json", *options, status=1)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rules 2", "1:7: this release reads versions up to 1"),
        ("# nothing", "1:1: this file has no rule"),
        (RIGHT + RIGHT, "4:6: right is defined twice"),
        ("rule r {\r\n  add(a, b) => plus(a, b) }", "2:16: plus is no operator"),
        ("rule r { add(a) => a }", "1:10: add takes at least 2 operands"),
        ("rule r { add(a, b) => add(a, c) }", "1:30: c does not occur on the left"),
        ("rule r { a => a if n > 1 }", "1:20: n does not occur on the left"),
        ("rule r { a, b => a }", "1:15: the left has 2 results and the right 1"),
        ("rule r { concat(a, axes=1) => a }", "1:20: concat has no attribute axes"),
        ("rule r { pointwise(a, function=relu) => a }", "1:32: this function is spelt Relu"),
        ("rule r { x = input[n] add(x, n) => x }", "1:30: n is a number, not a tensor"),
        ("rule r { view[n](a, at=[i1]) => a }", "1:25: i1 is no coordinate here"),
        ("rule r { a => a", "1:16: expected '}'"),
        ("rule r { a => a if (a[0] > 1) }", "1:26: a condition takes no parentheses"),
        ("rule r { a => a if no_group }", "no_group is none of no_groups"),
        (
            "rule r { literal[](values=[1.5]) => a }",
            "1:29: a value is a whole number or a fraction",
        ),
        ("rule r { slice(a, start=-1) => a }", "1:25: start counts from 0"),
        ("(relu ?a)=>?a", "1:1: expected 'rule'; for Tensat's rules, add --format tensat"),
        ("rule r { " + "sum(" * 9999, "nested more than 64 deep"),
        ("rule r { x = input[" + "(" * 9999, "nested more than 64 deep"),
    ],
    ids=lambda value: value[:40],
)
def test_a_mistake_gets_its_place_and_cause(audit, text, message):
    error = audit(text, status=2).stderr
    assert error.startswith("tensormend: my.rules:")
    assert message in error


@pytest.mark.parametrize(
    ("text", "form", "message"),
    [
        ("\n(relu ?a=>?a\n(relu ?a)=>?a", "tensat", "2:9: expected ')'"),
        ("(matmul 7 ?a ?b)=>?a", "tensat", "1:9: an activation is from 0 to 3"),
        ("?a=>(split_0 (split 1 ?a))", "tensat", "1:15: no concat has joined on axis 1"),
        ("?a=>?a\n?b=>?b\n?c=>?c", "tensat-multi", "3:1: this line has no partner"),
        ("(relu " * 9999, "tensat", "nested more than 64 deep"),
    ],
    ids=lambda value: value[:40],
)
def test_a_mistake_in_tensats_format_gets_them_too(audit, text, form, message):
    assert message in audit(text, "--format", form, status=2).stderr


def test_a_pair_of_tensats_lines_shares_its_variables(audit):
    both = "(split 0 (matmul 1 (concat 0 2 ?x ?y) ?w))"
    pair = "(matmul 1 ?x ?w)=>(split_{} {both})\n(matmul 1 ?y ?w)=>(split_{} {both})\n"
    text = pair.format(0, 1, both=both) + pair.format(1, 0, both=both)
    result = audit(text, "--format", "tensat-multi", "--json", status=1)
    assert verdicts(result) == [("line-1", 1, "proved"), ("line-3", 3, "refuted")]


@pytest.mark.skipif(not TENSAT.is_dir(), reason="Tensat's rules are not beside the checkout")
@pytest.mark.parametrize(
    ("name", "form", "count"),
    [("converted", "tensat", 120), ("converted_multi", "tensat-multi", 13)],
)
def test_the_audit_of_tensats_rules_is_as_the_docs_give_it(tensormend, name, form, count):
    options = ["--format", form, "--json", "--time-limit", 1000]
    found = verdicts(tensormend("verify-rules", TENSAT / f"{name}.txt", *options, status=1))
    page = (ROOT / "docs/tensat.md").read_text()
    rows = re.findall(rf"^\| `{name}.txt` \| ([\d, ]+) \|", page, re.MULTILINE)
    listed = {int(line) for row in rows for line in row.split(",")}
    assert len(found) == count
    assert {line for _, line, verdict in found if verdict != "proved"} == listed


def test_the_examples_in_the_docs(audit, optimize, tmp_path):
    right, relu, wrong, partial = re.findall(r"```rules\n(.*?)```", PAGE, re.DOTALL)
    audit(relu)
    assert "pointwise(x, function=Relu)" in audit("rule r { relu(a) => a }", status=2).stderr
    guard = re.search(r"It is proved with: (.*)", PAGE)[1]
    audit(wrong.replace("\n}", f"\n  {guard}\n}}"))
    for text, status in [(partial, 1), (wrong, 1), (right, 0)]:
        assert audit(text, status=status).stdout.split("\nAssumed")[0] in PAGE

    model = parse(
        """m (float[1024, 512] x) => (float[1, 512] y) {
             wide = MatMul(x, w)
             y = ReduceSum<axes=[0]>(wide)
           }""",
        opset=11,
        w=(512, 512),
    )
    result, report, _ = optimize(model, "--rules", "my.rules")
    assert "sum-first" in [r["name"] for r in report["rewrites"] + report["withdrawn"]]
    assert [entry.op_type for entry in result.graph.node if entry.op_type == "MatMul"] == ["MatMul"]
    assert report["error"] < 1e-4
    assert_same_function(model, optimize(model, "--rules", "my.rules", "--skip", "sum-first")[0])


@pytest.mark.parametrize(
    ("text", "status", "message"),
    [
        (WRONG, 1, "my.rules:1: the rule wrong is refuted"),
        (EMPTY, 3, "the rule empty is undecided"),
        (RIGHT.replace("right", "toom-cook"), 2, "the name toom-cook is taken"),
    ],
)
def test_optimize_uses_no_rule_that_fails(tensormend, tmp_path, text, status, message):
    (tmp_path / "my.rules").write_text(text)
    onnx.save(parse("m (float[2] x) => (float[2] y) { y = Relu(x) }"), tmp_path / "in.onnx")
    result = tensormend("optimize", "in.onnx", "out.onnx", "--rules", "my.rules", status=status)
    assert message in result.stderr
    assert not (tmp_path / "out.onnx").exists()


@pytest.mark.parametrize("alpha", ["", "alpha=0.2"])
def test_a_rule_matches_a_part_of_a_node_and_onnxs_alpha(optimize, tmp_path, alpha):
    (tmp_path / "my.rules").write_text(
        f"""
        rule slice-first {{
          slice(pointwise(x, function=LeakyRelu{alpha and ", " + alpha}), count=n)
            => pointwise(slice(x, count=n), function=LeakyRelu{alpha and ", " + alpha})
        }}
        rule absent {{ pointwise(add(a, b), function=Erf) => pointwise(add(b, a), function=Erf) }}
        """
        + re.search(r"```rules\n.*?(rule sum.*?)```", PAGE, re.DOTALL)[1]
    )
    model = parse(
        f"""m (float[1024, 512] x) => (float[512] y, float[1, 512] z) {{
              wide = MatMul(x, w)
              y = ReduceSum<axes=[0], keepdims=0>(wide)
              bent = LeakyRelu{alpha and f"<{alpha}>"}(x)
              z = Slice(bent, zero, one)
            }}""",
        opset=11,
        w=(512, 512),
        zero=np.array([0]),
        one=np.array([1]),
    )
    _, report, _ = optimize(model, "--rules", "my.rules")
    assert {"sum-first", "slice-first"} <= {
        r["name"] for r in report["rewrites"] + report["withdrawn"]
    }
    assert [note for note in report["notes"] if "rule" in note] == [
        "The rule absent is not used, because it matches nothing that it would change."
    ]
