"""Sequences, optionals, and loops that append, stack or never run."""

import numpy as np
import onnx
import pytest
from command import tilewright
from onnx_models import by_onnxruntime, check, floats, ints, parse, run

import tilewright as tw


def appending(body, condition="Identity(go)", trips=3):
    return parse(f"""g (float[2] x) => (float[N] y) <int64 trips = {{{trips}}}, bool yes = {{1}}> {{
        empty = SequenceEmpty()
        last, all = Loop(trips, yes, x, empty) <body = b
            (int64 i, bool go, float[K] h, seq(float[K]) list) => (bool more, next, longer) {{
            {body}
            more = {condition}
        }}>
        y = ConcatFromSequence<axis = 0>(all)
    }}""")


def ops_of(model, folder):
    tw.estimate(model, dump_ir=folder, backend="host")
    return (folder / "00-input.ir").read_text()


def test_a_loop_that_only_appends_stays_a_loop(tmp_path):
    body = "next = Tanh(h) one = SequenceInsert(list, next) longer = SequenceInsert(one, h)"
    check(appending(body), {"x": floats(2)})
    assert ops_of(appending(body), tmp_path).count("tanh") == 1


def test_a_loop_appends_more_often_than_it_could_be_unrolled():
    model = appending("next = Add(h, x) longer = SequenceInsert(list, h)", trips=5000)
    (y,) = tw.InferenceSession(model).run(None, {"x": np.float32([1, 2])})
    np.testing.assert_array_equal(y, np.outer(np.arange(1, 5001), [1, 2]).ravel())


@pytest.mark.parametrize(
    "body",
    [
        "next = Concat<axis = 0>(h, h) longer = SequenceInsert(list, next)",
        "next = Neg(h) at = Constant<value_int = 0>() longer = SequenceInsert(list, next, at)",
        """longer = SequenceInsert(list, h) count = SequenceLength(longer)
           factor = Cast<to = 1>(count) next = Mul(h, factor)""",
    ],
)
def test_a_loop_that_does_more_than_append_is_unrolled(body):
    check(appending(body), {"x": floats(2)})


def test_a_loop_appends_until_its_data_say_stop():
    body = """next = Add(h, h) longer = SequenceInsert(list, next)
        size = ReduceMax<keepdims = 0>(next) limit = Constant<value_float = 100.0>()"""
    model = appending(body, "Less(size, limit)", trips=2**62)
    session = tw.InferenceSession(model, checked=True)
    for x in (np.float32([1, 2]), np.float32([30, 2])):
        np.testing.assert_array_equal(session.run(None, {"x": x}), by_onnxruntime(model, {"x": x}))


def test_a_loop_reads_a_sequence_by_its_counter():
    model = parse("""g (float[4, 3] x) => (float[4, 3] y) {
        rows = SplitToSequence<keepdims = 0>(x)
        count = SequenceLength(rows)
        y = Loop(count, "") <body = b (int64 i, bool go) => (bool more, float[3] out) {
            more = Identity(go) row = SequenceAt(rows, i) out = Exp(row)
        }>
    }""")
    check(model, {"x": floats(4, 3)})


def test_a_sequence_crosses_segments_and_branches():
    model = parse("""g (float[5] x, bool flip) => (float[N] y) <int64[2] sizes = {2, 3}> {
        parts = SplitToSequence(x, sizes)
        chosen = If(flip) <
            then_branch = t () => (seq(float[K]) a) { a = SequenceErase(parts) },
            else_branch = e () => (seq(float[K]) b) { b = Identity(parts) }>
        keep = Cast<to = 9>(x)
        kept = Compress(x, keep)
        longer = SequenceInsert(chosen, kept)
        y = ConcatFromSequence<axis = 0>(longer)
    }""")
    for flip in (True, False):
        check(model, {"x": np.float32([1, 0, 3, 0, 5]), "flip": np.array(flip)})


PORTS = """g (seq(float[K]) s, optional(float[1]) o) => (seq(float[K]) t, optional(float[1]) p) {
    t = SequenceMap(s) <body = b (float[K] x) => (float[K] y) { y = Neg(x) }>
    p = Identity(o)
}"""


def test_sequences_are_lists_and_an_empty_optional_is_none():
    session = tw.InferenceSession(parse(PORTS))
    types = [port.type for port in session.get_inputs()]
    assert types == ["seq(tensor(float))", "optional(tensor(float))"]
    t, p = session.run(None, {"s": [np.float32([1, 2]), [3.0]], "o": [5]})
    assert ([one.tolist() for one in t], p.tolist()) == ([[-1, -2], [-3]], [5])
    assert session.run(None, {"s": [], "o": None}) == session.run(None, {"s": []}) == [[], None]
    with pytest.raises(tw.Error, match="open length"):
        tw.estimate(parse(PORTS))
    with pytest.raises(tw.Error, match="takes a list"):
        session.run(None, {"s": floats(2)})
    rows = tw.compare(parse(PORTS), {"s": [floats(2), floats(3)]})["outputs"]
    assert [row["name"] for row in rows] == ["t[0]", "t[1]"]


def test_the_command_takes_and_writes_a_sequence_tensor_by_tensor(tmp_path):
    onnx.save(parse(PORTS), tmp_path / "m.onnx")
    np.save(tmp_path / "a.npy", floats(2))
    tilewright("run", "m.onnx", "--input", "s[0]=a.npy", "--output", "out", cwd=tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "out/t%5B0%5D.npy"), -floats(2))
    np.savez(tmp_path / "s.npz", **{"s[0]": np.float64(floats(2)), "s[1]": np.float64([1, 2])})
    tilewright("run", "m.onnx", "--input", "s.npz", "--output", "out", cwd=tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "out/t%5B1%5D.npy"), [-1, -2])


def test_a_tensor_that_is_named_like_a_part_of_a_sequence_is_refused():
    model = parse("""g (float[2] x) => (seq(float[2]) s, float[2] y) {
        s = SequenceConstruct(x) y = Neg(x) }""")
    model.graph.output[1].name = model.graph.node[1].output[0] = "s[1]"
    with pytest.raises(tw.Error, match="named like a part"):
        tw.InferenceSession(model)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("s = SequenceConstruct(x) y = SequenceAt(s, two)", "position 2 is out of range"),
        ("s = SequenceConstruct(x) y = Neg(s)", "input 0 is a sequence, but must be a tensor"),
        ("s = SequenceConstruct(x, two) y = SequenceAt(s, two)", "can't hold i64"),
        ("s = SequenceEmpty() y = ConcatFromSequence<axis = 0>(s)", "the sequence is empty"),
        ("y = SequenceAt(x, two)", "is a tensor, but must be a sequence"),
        ("s = SplitToSequence(x) y = SequenceAt(s, two)", "the limit is 65536"),
    ],
)
def test_a_misused_sequence_is_an_error(nodes, message):
    with pytest.raises(tw.Error, match=message):
        tw.estimate(parse(f"g (float[70000] x) => (float[N] y) <int64 two = {{2}}> {{ {nodes} }}"))


def counting(end):
    return parse(f"""g (float[1] x, int32 fed) => (float[N, 1] y)
        <int64 most = {{9223372036854775807}}, bool go = {{1}}, int32 zero = {{0}},
         int32 one = {{1}}, int32 fixed = {{5000}}> {{
        count, last, y = Loop(most, go, zero, x) <body = b (int64 i, bool c, int32 t, float[1] h)
            => (bool d, int32 u, float[1] next, float[1] row) {{
            u = Add(t, one) d = Less(u, {end}) next = Add(h, x) row = Identity(h)
        }}>
    }}""")


@pytest.mark.parametrize(("end", "specialised"), [("fixed", []), ("fed", ["fed"])])
def test_a_while_loop_that_counts_stacks_its_rows_on_the_device(end, specialised):
    session = tw.InferenceSession(counting(end))
    (y,) = session.run(None, {"x": [1], "fed": 5000})
    np.testing.assert_array_equal(y[:, 0], np.arange(1, 5001))
    assert session.report()["specialised_on"] == specialised


@pytest.mark.parametrize("rows", [0, 1, 3])
def test_a_loop_over_any_number_of_rows(rows):
    model = parse("""g (float[N, 2] x) => (float[N, 2] y) <bool yes = {1}> {
        rows = Shape<end = 1>(x)
        trips = Squeeze(rows)
        y = Loop(trips, yes) <body = b (int64 i, bool go) => (bool more, float[2] row) {
            more = Identity(go) row = Gather(x, i)
        }>
    }""")
    check(model, {"x": floats(rows, 2)})


def test_a_body_gets_its_counter_in_the_rank_that_it_declares():
    model = parse("""g (int64 start) => (int64[3, 1] y)
        <int64 trips = {3}, bool yes = {1}> {
        y = Loop(trips, yes) <body = b (int64[1] i, bool go)
            => (bool more, int64[1] out) {
            more = Identity(go) out = Add(i, start)
        }>
    }""")
    check(model, {"start": np.array(10)})
    np.testing.assert_array_equal(run(model, {"start": ints(10)})[0], [[10], [11], [12]])


def test_a_loop_reads_a_sequence_whose_rank_leaves_no_room_to_stack():
    shape = "1, " * 11 + "4"
    model = parse(f"""g (float[{shape}] x) => (float[{shape}] y) <int64 n = {{2}}> {{
        square = Mul(x, x)  both = SequenceConstruct(x, square)
        y = Loop(n, "", x) <body = b (int64 i, bool go, float[{shape}] a) => (bool more, sum) {{
            more = Identity(go)  one = SequenceAt(both, i)  sum = Add(a, one) }}> }}""")
    x = floats(*[1] * 11, 4)
    result = tw.InferenceSession(model, target="tiny").run(None, {"x": x})[0]
    np.testing.assert_allclose(result, x + x + x * x, rtol=1e-6)
