"""`verify` and `bench` on models with an If."""

import json

import numpy as np
import pytest

from models import parse

BENCH = ["bench", "--json", "--seconds", "0.01"]
GUARD = """s = Shape(x) e = Equal(s, tuned) f = Cast<to=1>(e) m = ReduceMin<keepdims=0>(f)
           c = Cast<to=9>(m)"""
HEIGHT = "s = Shape(x) h = Gather(s, two)"
CONSTANTS = {
    "tuned": np.array([1, 3, 37, 41]),
    "two": np.array(2),
    "zero": np.array(0),
    "many": np.array(300),
    "largest": np.array(np.finfo(np.float32).max),
    "million": np.array(1e6, np.float32),
}


def model(body, shape="N, 3, H, W", opset=17):
    return parse(f"g (float[{shape}] x) => (float[{shape}] y) {{ {body} }}", opset, **CONSTANTS)


def choice(result, condition, then, otherwise):
    """Each branch is the text of nodes, in which @ stands for its result."""

    def graph(name, body):
        return f"{name} () => (float[?, ?, ?, ?] {name}) {{ {body.replace('@', name)} }}"

    return f"""{result} = If({condition}) <then_branch = {graph(f"{result}_then", then)},
                                           else_branch = {graph(f"{result}_else", otherwise)}>"""


def if_finite(result, value, then, otherwise):
    test = f"{result}_sum = ReduceSumSquare({value}) {result}_ok = Less({result}_sum, largest) "
    return test + choice(result, f"{result}_ok", then, otherwise)


RELU = model("y = Relu(x)")
RIGHT, WRONG = "@ = Relu(x)", "@ = Sigmoid(x)"


@pytest.mark.parametrize(
    "condition",
    [
        GUARD,
        f"{HEIGHT} c = Greater(h, many)",
        f"{HEIGHT} c = Less(h, two)",
        f"{HEIGHT} r = Mod(h, two) c = Equal(r, zero)",
        "n = Neg(x) s = Shape<start=2, end=3>(n) c = Equal(many, s)",
    ],
)
@pytest.mark.parametrize("options", [[], ["--input-shape", "x:1,3,37,41"]])
def test_each_branch_that_a_shape_selects_is_run(compare, condition, options):
    def verdict(then, otherwise, status):
        guarded = model(f"{condition} {choice('y', 'c', then, otherwise)}")
        return compare(RELU, guarded, status, "verify", *options).split()[0]

    assert verdict(RIGHT, RIGHT, 0) == "close"
    assert verdict(WRONG, RIGHT, 1) == verdict(RIGHT, WRONG, 1) == "differs"


def test_bench_runs_the_branch_that_it_does_not_time(compare):
    wrong = model(f"{GUARD} {choice('y', 'c', WRONG, RIGHT)}")
    result = json.loads(compare(RELU, wrong, 1, *BENCH, "--input-shape", "x:1,3,8,8"))
    assert (result["agree"], result["verdict"]) == (False, "differs")
    assert "x:1,3,37,41" in result["findings"][0]


def test_a_branch_that_never_runs_leaves_it_undecided(compare):
    condition = "m = ReduceMax<keepdims=0>(x) c = Greater(m, million)"
    hidden = model(f"{condition} {choice('y', 'c', WRONG, RIGHT)}")
    assert 'second model, the then-branch of the If "y"' in compare(RELU, hidden, 3)
    assert not json.loads(compare(hidden, RELU, 3, *BENCH, "--input-shape", "x:1,3,8,8"))["agree"]


def test_a_branch_that_both_have_need_not_run(compare):
    def with_spare(branch, first="a = Neg(x)"):
        condition = "m = ReduceMax<keepdims=0>(x) c = Greater(m, million)"
        return model(f"{first} {condition} {choice('y', 'c', branch, '@ = Relu(a)')}")

    original = with_spare("@ = Sub(a, x)")
    compare(
        original, with_spare("@ = Sub(a, x)", "n = Abs(x) s = Sign(x) p = Mul(n, s) a = Neg(p)"), 0
    )
    compare(original, with_spare("t = Identity(a) @ = Sub(t, x)"), 3)
    compare(original, with_spare("@ = Sub(x, a)"), 3)


def test_a_branch_that_both_have_is_run_where_a_shape_selects_it(compare):
    a, b = (
        model(f"{HEIGHT} c = Equal(h, {bound}) {choice('y', 'c', WRONG, RIGHT)}")
        for bound in ("two", "many")
    )
    compare(a, b, 1)


def test_a_branch_that_static_shapes_rule_out_need_not_run(compare):
    body = f"{GUARD} {choice('y', 'c', WRONG, RIGHT)}"
    fixed = model("y = Relu(x)", "1, 3, 8, 8")
    compare(model(body, "1, 3, 8, 8"), fixed, 0)
    compare(model(body), fixed, 0, "verify", "--input-shape", "x:1,3,8,8")


def test_the_path_for_non_finite_data_is_run_within_a_guard(compare):
    def guarded(plain):
        return model(f"{GUARD} {choice('y', 'c', if_finite('@', 'x', RIGHT, plain), RIGHT)}")

    assert "with a NaN with --input-shape x:1,3,37,41" in compare(RELU, guarded(RIGHT), 0)
    compare(RELU, guarded(WRONG), 1)
    spreads = "t = ReduceSum(x) z = Sub(t, t) r = Relu(x) @ = Add(r, z)"
    assert "with a NaN" in compare(RELU, guarded(spreads), 1)


def test_that_path_is_run_where_a_nan_leaves_nothing_to_compare(compare):
    mean = "m = ReduceMean(x) a = Sub(x, m) "
    original = model(mean + "y = Neg(a)", "1, 3, 8, 8")
    for plain, status in [("@ = Neg(a)", 0), ("@ = Identity(a)", 3)]:
        guarded = model(mean + if_finite("y", "a", "@ = Neg(a)", plain), "1, 3, 8, 8")
        compare(original, guarded, status)
        compare(original, guarded, status, *BENCH)
