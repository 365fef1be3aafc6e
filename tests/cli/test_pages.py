"""The HTML reports."""

import json
import re
from html.parser import HTMLParser

import onnx
import pytest
from conftest import RUNNER

from models import conv, parse
from test_jobs import edit, favour_rewrites

NASTY = "<script>alert('a')</script>\"><img src=x onerror=b> &amp; {} \\"
TAGS = "html head meta title style body h1 h2 h3 p dl div dt dd section article figure figcaption "
TAGS += "svg path circle text span br table tr th td small footer pre ul li"


class Page(HTMLParser):
    """Parses a page, and checks that it is well nested and can neither load nor run anything."""

    def __init__(self, path):
        super().__init__()
        self.text, self.elements, self.open = "", [], []
        source = path.read_text(encoding="utf-8")
        self.feed(source)
        assert self.open == []
        assert not re.search(r"url\(|@import", source)

    def handle_starttag(self, tag, attributes):
        assert tag in TAGS.split()
        assert not [name for name, _ in attributes if name in ("src", "href") or name[:2] == "on"]
        self.elements.append((tag, dict(attributes)))
        if tag not in ("meta", "br"):
            self.open.append(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        self.text += data

    def wrong_cells(self):
        """Of each picture, as (row, column)."""
        paths = [a["d"] for tag, a in self.elements if tag == "path" and a["class"] == "wrong"]
        runs = [re.findall(r"M(\d+) (\d+)h(\d+)", path) for path in paths]
        return [{(int(y), int(x) + i) for x, y, n in r for i in range(int(n))} for r in runs]


def test_a_page_has_the_time_of_each_layer_and_names_stay_text(optimize, tmp_path):
    # No mutant reaches across the Softsign, so the layers are the same whichever wins.
    model = parse(
        """g (float[1, 32, 8, 8] x) => (float[1, 3, 8, 8] y) {
          a = Conv<pads=[1, 1, 1, 1]>(x, v) b = Softsign(a) y = Conv<pads=[1, 1, 1, 1]>(b, w)
        }""",
        v=(64, 32, 3, 3),
        w=(3, 64, 3, 3),
    )
    model.graph.node[0].name, model.graph.node[2].name = NASTY, "narrow"
    _, report, summary = optimize(model, "--report", "R.HTML", "--time-limit", 3)
    before, after = report["layers"]["before"], report["layers"]["after"]
    assert [layer["name"] for layer in before] == [NASTY, "narrow"]
    assert [layer["name"] for layer in after] == [NASTY, "narrow"]
    assert before[0]["operators"] == "Conv, Softsign"
    assert all(layer["ms"] > 0 for layer in before + after)
    text = Page(tmp_path / "R.HTML").text
    assert NASTY in text
    assert summary in text
    assert ("time alone can differ" in text) == bool(report["rewrites"])


def test_a_name_that_is_no_utf8_leaves_the_page_valid(tensormend, tmp_path):
    model = conv()
    model.graph.node[0].name = "bad-XX"
    (tmp_path / "a.onnx").write_bytes(model.SerializeToString().replace(b"-XX", b"-\xff\0"))
    tensormend("bench", "a.onnx", "a.onnx", "--seconds", 0.1, "--report", "b.html")
    assert "bad-\ufffd\ufffd" in Page(tmp_path / "b.html").text


def test_a_partial_mutant_has_its_proof_and_a_picture_of_its_frame(tensormend, tmp_path):
    model = parse(
        """g (float[1, 4, 20, 30] x) => (float[1, 4, 20, 30] y) {
          a = Conv<pads=[1, 1, 1, 1]>(x, v) y = Conv<pads=[1, 1, 1, 1]>(a, w)
        }""",
        v=(32, 4, 3, 3),
        w=(4, 32, 3, 3),
    )
    model.graph.node[0].name = NASTY
    onnx.save(model, tmp_path / "in.onnx")
    command = ["compile", "in.onnx", "a.plan", "--export-jobs", "jobs", "--time-limit", 10]
    command += [f"--skip={name}" for name in ["toom-cook", "as-matmul", "phases", "fold"]]
    command += ["--report", "r.html", "--report", "r.json"]
    while tensormend(*command, status=None).returncode == 3:
        tensormend("measure", "jobs", program=RUNNER)
        edit(tmp_path / "jobs/results.json", favour_rewrites)
    (rewrite,) = json.loads((tmp_path / "r.json").read_text())["rewrites"]
    assert (rewrite["name"], rewrite["shape"]) == ("collapse", [1, 4, 20, 30])
    assert rewrite["wrong_boxes"]
    page = Page(tmp_path / "r.html")
    frame = {(y, x) for y in range(20) for x in range(30) if y in (0, 19) or x in (0, 29)}
    assert page.wrong_cells()[0] == frame
    assert "Equal over the real numbers" in page.text
    assert NASTY in page.text


def test_bench_shows_a_model_beside_a_plan(tensormend, tmp_path):
    onnx.save(parse("g (float[9] x) => (float[9] y) { y = Relu(x) }"), tmp_path / "<b>.onnx")
    tensormend("compile", "<b>.onnx", "a.plan")
    reports = ["--report", "b.html", "--report", "b.json"]
    printed = tensormend("bench", "<b>.onnx", "a.plan", "--seconds", 0.1, "--json", *reports)
    assert (tmp_path / "b.json").read_text() == printed.stdout
    text = Page(tmp_path / "b.html").text
    assert all(words in text for words in ["<b>.onnx against a.plan", "agree", "Relu", "launch 1"])
    assert "no finite value" not in text


def test_bench_shows_that_it_had_nothing_to_compare(tensormend, tmp_path):
    text = "g (float[9] x) => (float[9] y) { z = Sub(x, x) y = Div(z, z) }"
    onnx.save(parse(text), tmp_path / "a.onnx")
    tensormend("bench", "a.onnx", "a.onnx", "--seconds", 0.1, "--report", "b.html", status=3)
    assert "no finite value" in Page(tmp_path / "b.html").text


def test_a_result_survives_layers_that_cannot_be_timed(tensormend, tmp_path):
    onnx.save(parse("g (float[9] x) => (float[9] y) { y = Relu(x) }"), tmp_path / "a.onnx")
    tensormend("optimize", "a.onnx", "b.onnx", "--report", "b.html", variables={"TMPDIR": "absent"})
    assert (tmp_path / "b.onnx").exists()
    assert "layers could not be timed" in Page(tmp_path / "b.html").text


def test_a_rule_that_is_wrong_at_a_seam_comes_first_with_its_picture(tensormend, tmp_path):
    (tmp_path / "<i>.rules").write_text("""
        rule fine { add(a, b) => add(b, a) }
        rule seam {
          a = input[n, c, l] b = input[n, c, l] w = weight[f, c, 3]
          concat(conv(a, w, before=[1], after=[1]), conv(b, w, before=[1], after=[1]), axis=2)
            => conv(concat(a, b, axis=2), w, before=[1], after=[1])
        }""")
    tensormend("verify-rules", "<i>.rules", "--report", "r.html", status=1)
    page = Page(tmp_path / "r.html")
    assert page.text.index("refuted seam <i>.rules:3") < page.text.index("proved fine")
    assert page.wrong_cells() == [{(0, 7), (0, 8)}]


@pytest.mark.parametrize("name", ["r.txt", "absent/r.html", "in.onnx"])
def test_a_report_that_cannot_be_written_is_refused_at_once(tensormend, tmp_path, name):
    onnx.save(conv(), tmp_path / "in.onnx")
    assert name in tensormend("optimize", "in.onnx", "out.onnx", "--report", name, status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["in.onnx"]
