"""How many threads the matrix products of a task get, as the libraries themselves report it."""

from contextlib import ExitStack

import pytest
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster
from threadpoolctl import threadpool_info, threadpool_limits

from bigalign.arguments.options import RunOptions
from bigalign.engine.running import blas
from bigalign.engine.running.memory import Needs
from bigalign.engine.running.run import Run
from bigalign.engine.running.task import spread_over

pytestmark = pytest.mark.skipif(CPU_COUNT < 2, reason="needs two cores")


def blas_threads(_=None):
    return max(each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas")


def in_helper_threads():
    with spread_over(2) as each:
        return list(each(blas_threads, range(2)))


@pytest.fixture(params=["one machine", "a worker without a nanny"])
def run(request):
    local = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with ExitStack() as stack:
        if request.param != "one machine":
            cluster = LocalCluster(n_workers=1, threads_per_worker=2, processes=False, **local)
            stack.enter_context(Client(stack.enter_context(cluster)))
        run = Run(RunOptions(workers=2 if request.param == "one machine" else None))
        run.connect()
        run.make_plan(Needs())
        yield run
        run.close()


def test_tasks_share_the_threads_and_give_them_back(run):
    with threadpool_limits(2, "blas"):
        assert run.map("Counting", blas_threads, range(8)) == [1] * 8
        assert run.call("Counting", blas_threads) == 2
        assert run.call("Counting", in_helper_threads) == [1, 1]
        assert blas_threads() == 2


def test_a_lower_limit_of_the_callers_stands(run):
    with threadpool_limits(1, "blas"):
        assert run.call("Counting", blas_threads) == 1


def test_limits_may_end_in_any_order():
    with threadpool_limits(2, "blas"), ExitStack() as first, ExitStack() as second:
        first.enter_context(blas.limited(1)), second.enter_context(blas.limited(1))
        first.close()
        assert blas_threads() == 1
        second.close()
        assert blas_threads() == 2
