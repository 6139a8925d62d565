import os
import subprocess
import sys


def test_the_limit_covers_a_blas_that_is_first_used_inside_it():
    code = (
        "from ubusweep.threads import one_blas_thread\n"
        "from threadpoolctl import threadpool_info\n"
        "before = threadpool_info()\n"
        "with one_blas_thread():\n"
        "    import numpy, scipy.linalg.cython_blas\n"
        "    inside = threadpool_info()\n"
        "print(len(inside) == len(before), {library['num_threads'] for library in inside})"
    )
    two = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    assert subprocess.check_output([sys.executable, "-c", code], env=two, text=True) == "True {1}\n"
