"""Tests samples stacked in large members of an .npz archive."""

import re
from pathlib import Path

import numpy as np
import pytest

import nnparity
from nnparity import _feeds
from nnparity._job import Job
from nnparity._model import load_graph
from support import make_model, make_node, make_noise

SAMPLE_COUNT = 200
SHAPE = (1, 4, 32, 32)
MODEL = make_model(
    [make_node("Add", "a b", "sum"), make_node("Neg", "sum", "y")], dict.fromkeys("ab", SHAPE)
)
A, B = (make_noise(SAMPLE_COUNT, *SHAPE[1:], seed=seed) for seed in (1, 2))
ORDERS = {
    "forward": range(SAMPLE_COUNT),
    "repeated": np.arange(SAMPLE_COUNT).repeat(2),
    "shuffled": np.random.default_rng(0).permutation(SAMPLE_COUNT)[:40],
}


def count_read_bytes():
    return int(re.search(r"rchar: (\d+)", Path("/proc/self/io").read_text())[1])


def read_sample(job, graph, index):
    with job.scope():
        feed = _feeds.new_feed(job, graph)
        assert _feeds.feed_row(job, feed, None, _feeds.Row("x.npz", int(index))) == SAMPLE_COUNT
        return _feeds.read_feed(graph, feed)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("b", [B, B.astype(">f4"), np.asfortranarray(B)], ids=["C", "big", "F"])
def test_each_sample_has_its_values(order, save, b):
    save("x.npz", a=A, b=b)
    with Job() as job:
        graph = load_graph(job, MODEL)
        for index in ORDERS[order]:
            sample = read_sample(job, graph, index)
            assert np.array_equal(sample["a"][0], A[index])
            assert np.array_equal(sample["b"][0], B[index])


def test_rewritten_archive_is_read_again():
    with Job() as job:
        graph = load_graph(job, MODEL)
        for index, a in enumerate([A, -A]):
            np.savez_compressed("x.npz", a=a, b=B)
            assert np.array_equal(read_sample(job, graph, index)["a"][0], a[index])


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_corruption_in_a_later_sample_fails_the_first_read(save):
    save("x.npz", a=A, b=B)
    content = bytearray(Path("x.npz").read_bytes())
    content[len(content) // 3] ^= 1
    Path("x.npz").write_bytes(content)
    with Job() as job, pytest.raises(nnparity.Error, match="corrupt"):
        read_sample(job, load_graph(job, MODEL), 1)


@pytest.mark.parametrize("arrange", [np.asarray, np.asfortranarray])
def test_bytes_read_are_a_small_multiple_of_the_archives(arrange):
    """Inflating a member for each sample would read the archives 200 times."""
    np.savez_compressed("x.npz", a=A, b=arrange(B))
    np.savez_compressed("dump.npz", sum=A + B, y=arrange(-(A + B)))
    start = count_read_bytes()
    assert nnparity.compare(MODEL, "x.npz", "dump.npz").verdict == "match"
    assert count_read_bytes() - start < 20 * 4 * A.nbytes
    start = count_read_bytes()
    nnparity.quantize(MODEL, "x.npz", backend="int8")
    assert count_read_bytes() - start < 40 * 2 * A.nbytes


def test_fortran_order_npy_is_not_read_once_per_sample():
    np.save("a.npy", np.asfortranarray(A))
    np.save("b.npy", np.asfortranarray(B))
    start = count_read_bytes()
    summary = nnparity.calibrate(MODEL, ("a.npy", "b.npy")).describe("sum", "minmax")
    assert count_read_bytes() - start < 10 * 2 * A.nbytes
    assert summary.sample_count == SAMPLE_COUNT
    assert (summary.lowest, summary.highest) == ((A + B).min(), (A + B).max())
