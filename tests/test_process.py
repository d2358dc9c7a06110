"""A fit leaves the caller's process as it was: among threads, after Ctrl-C, and over time."""

import contextlib
import gc
import itertools
import random
import signal
import sys
import threading
import types
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import mpmath
import numpy as np
import pytest
import threadpoolctl
from numpy.testing import assert_allclose
from saved_models import fitted, table

import symfit_dsl as sf
from symfit_dsl import blocks


def settings():
    random_states = random.getstate(), repr(np.random.get_state())
    blas = threadpoolctl.threadpool_info()
    return blas, np.geterr(), list(warnings.filters), mpmath.mp.prec, random_states


def test_threads_get_the_serial_answers():
    data = {name: np.tile(values, 500) for name, values in table().items()}
    formulas = [f"y ~ poly(x, {k}) + spline(z, knots={k})" for k in range(1, 5)]
    formulas += [f"y = a*exp(-k*x) + c + {k}*z/100" for k in range(4)]
    shared = fitted("modelled")

    def work(formula):
        return np.append(sf.fit(formula, data).params, shared.interval(table())[0])

    work(formulas[0])
    before = settings()
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(work, formulas))
    assert settings() == before
    for formula, found in zip(formulas, together, strict=True):
        assert_allclose(found, work(formula), rtol=1e-9)


def test_threads_can_compile_and_export_at_once(data):
    formulas = [f"y ~ smooth(x, k={4 + i}) + poly(log(z + {i}), 2)" for i in range(8)]
    formulas += [f"y = a*sin(b*x) + c*x*z^1.0{i} + d" for i in range(8)]

    def work(formula):
        fit = sf.fit(formula, data)
        return str(fit.summary()), fit.export("c")

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            together = list(pool.map(work, formulas))
    finally:
        sys.setswitchinterval(interval)
    assert together == list(map(work, formulas))


def test_an_interrupt_stops_the_workers_before_the_last_block(scratch_registry):
    seen, calls = [], itertools.count()

    def watched(x):
        seen.append(len(x))
        if next(calls) == 20:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return np.sin(x)

    sf.register_function("watched", lambda x: x, watched)
    x = np.linspace(0, 1, 1_000_000)
    sf.fit("y ~ x", {"x": x, "y": x})
    before = settings(), threading.active_count()
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    with pytest.raises(KeyboardInterrupt):
        sf.fit("y ~ 0 + spline(x, 100) + offset(watched(x))", {"x": x, "y": x})
    signal.signal(signal.SIGINT, handler)
    assert sum(seen) < len(x)
    assert (settings(), threading.active_count()) == before


def test_what_a_formula_compiled_is_let_go_in_the_end(data):
    model = sf.fit("y ~ log(x + 0.5)", data).model
    compiled = [weakref.ref(each) for each in (model.plan, model.layout, model.formula)]
    del model
    for i in range(300):
        sf.fit(f"y ~ I(x^{i + 1}/5^{i})", data)
    gc.collect()
    assert [each() for each in compiled] == [None] * 3


def get_thread_counts():
    return {library.num_threads for library in blocks._get_blas_controller().lib_controllers}


def call_in_new_thread(function, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


class MockBlas:
    """A library controller with a default of 2 threads, which stores its limit in `state`."""

    filepath = prefix = user_api = "blas"

    def __init__(self, state):
        self.state = state

    @property
    def num_threads(self):
        return getattr(self.state, "limit", 2)

    def set_num_threads(self, limit):
        self.state.limit = limit

    def info(self, *options, **named_options):
        return {"user_api": "blas", "filepath": "blas", "num_threads": self.num_threads}


@pytest.fixture
def installed_blas():
    """Set BLAS to 2 threads from a thread that exits, so that no thread owns the limit."""
    limiter = call_in_new_thread(blocks._get_blas_controller().limit)
    call_in_new_thread(threadpoolctl.threadpool_limits, 2, "blas")
    if get_thread_counts() != {2}:
        pytest.skip("BLAS has no process-wide limit of 2 threads.")
    yield
    call_in_new_thread(limiter.restore_original_limits)


@pytest.fixture(params=["installed", "process_wide", "thread_local"])
def any_blas(request, monkeypatch):
    """The mocks behave as OpenBLAS before threadpoolctl 3.8, and as MKL from 3.7."""
    if request.param == "installed":
        request.getfixturevalue("installed_blas")
        return
    state = threading.local() if request.param == "thread_local" else types.SimpleNamespace()
    controller = threadpoolctl.ThreadpoolController()
    controller.lib_controllers = [MockBlas(state)]
    monkeypatch.setattr(blocks, "_get_blas_controller", lambda: controller)


@pytest.mark.parametrize("exit_order", list(itertools.permutations(range(3))), ids=str)
def test_overlapping_limits_are_restored_in_every_thread(any_blas, exit_order):
    with contextlib.ExitStack() as stack:
        threads = [stack.enter_context(ThreadPoolExecutor(1)) for _ in exit_order]
        limits = [blocks.one_blas_thread(100_000, 3) for _ in threads]
        for thread, limit in zip(threads, limits, strict=True):
            thread.submit(limit.__enter__).result()
            assert thread.submit(get_thread_counts).result() == {1}
        for index in exit_order:
            threads[index].submit(limits[index].__exit__, None, None, None).result()
        assert [thread.submit(get_thread_counts).result() for thread in threads] == [{2}] * 3
    assert get_thread_counts() == {2}


def test_workers_run_with_one_blas_thread(any_blas, monkeypatch):
    monkeypatch.setattr(blocks, "_workers", lambda: 2)
    assert list(blocks.map_tasks(lambda _: get_thread_counts(), range(6))) == [{1}] * 6
    assert get_thread_counts() == {2}


def test_another_thread_can_set_a_limit_after_a_fit(installed_blas):
    def get_limited_counts():
        with threadpoolctl.threadpool_limits(1, "blas"):
            return get_thread_counts()

    x = np.linspace(0, 1, 50_000)
    sf.fit("y ~ x", {"x": x, "y": x**2})
    assert call_in_new_thread(get_limited_counts) == {1}
    assert get_thread_counts() == {2}


@pytest.mark.parametrize("user_limit", [1, 3])
def test_a_limit_that_ends_during_a_fit_is_not_reinstated(installed_blas, user_limit):
    if user_limit > 1 and not hasattr(threadpoolctl.OpenBLASController, "clear_controlling_thread"):
        pytest.skip("threadpoolctl does not arbitrate between threads before 3.8.")
    limit = blocks.one_blas_thread(100_000, 3)
    with ThreadPoolExecutor(1) as thread:
        with threadpoolctl.threadpool_limits(user_limit, "blas"):
            thread.submit(limit.__enter__).result()
        thread.submit(limit.__exit__, None, None, None).result()
    assert get_thread_counts() == {2}
