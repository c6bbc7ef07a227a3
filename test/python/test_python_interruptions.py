"""Tests that canceled and out-of-memory jobs raise, and leave the model usable."""

import itertools

import pytest

import nnparity
from small_net import X, make_faulty_dump, make_network, make_samples

DUMP = make_faulty_dump()
JOBS = {
    "compare": lambda model, **options: nnparity.compare(model, X, DUMP, **options),
    "convert": lambda model, **options: nnparity.convert(model, X, layout="nhwc", **options),
    "quantize": lambda model, **options: nnparity.quantize(
        model, make_samples(2), backend="int8", **options
    ),
}


def cancel_after(count):
    calls = itertools.count()

    def progress(*_):
        if next(calls) == count:
            raise nnparity.CancelledError("canceled by the test")

    return progress


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_any_progress_callback_may_cancel(job):
    model = nnparity.Model(make_network())
    progress_calls = []
    expected = str(job(model, threads=1, progress=lambda *step: progress_calls.append(step)))
    assert len(progress_calls) > 4
    for count in range(len(progress_calls)):
        with pytest.raises(nnparity.CancelledError, match="canceled by the test"):
            job(model, threads=1, progress=cancel_after(count))
    assert str(job(model, threads=1, progress=cancel_after(len(progress_calls)))) == expected


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_memory_limit_raises_or_leaves_result_unchanged(job):
    model = nnparity.Model(make_network())
    expected = str(job(model, threads=1))
    outcomes = set()
    for step in range(60):
        try:
            outcomes.add(str(job(model, threads=1, limits={"memory": int(8000 * 1.13**step)})))
        except nnparity.OverLimitError:
            outcomes.add("over limit")
    assert outcomes == {"over limit", expected}
