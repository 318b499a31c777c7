from threadpoolctl import threadpool_info, threadpool_limits

from bellfit.base.kernels import repeatable


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_calls_that_overlap_as_two_threads_do_keep_the_limit_until_the_last_ends():
    with repeatable():  # This loads every BLAS.
        pass
    first = repeatable()
    second = repeatable()
    with threadpool_limits(2, user_api="blas"):
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        during = blas_threads()
        second.__exit__(None, None, None)
        assert (during, blas_threads()) == ({1}, {2})
