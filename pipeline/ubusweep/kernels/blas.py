"""SciPy's dgemm from compiled code. Unlike `np.dot` there, it takes parts of rows and adds to its result."""

from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from ubusweep.kernels.calls import NUMBERS

PLAIN, TRANSPOSED = ord("N"), ord("T")
_COUNT = types.int32
_MATRIX = types.Tuple((NUMBERS, types.intp, _COUNT))


@cache
def dgemm_address() -> int:
    return int(get_cython_function_address("scipy.linalg.cython_blas", "dgemm"))


@intrinsic
def gemm(typer: Any, address: Any, forms: Any, shape: Any, a: Any, b: Any, kept: Any, c: Any) -> Any:
    """c = a·b + kept·c, for a `shape` (rows of c, columns of c, terms in each sum).

    A matrix is stored by columns, and given as (pointer, offset, distance between columns). `forms` says
    whether a and b are to be transposed first.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def by_reference(*numbers: Any) -> list[Any]:
            return [cgutils.alloca_once_value(builder, number) for number in numbers]

        def matrix(value: Any) -> list[Any]:
            pointer, offset, distance = cgutils.unpack_tuple(builder, value)
            return [builder.gep(pointer, [offset]), *by_reference(distance)]

        address, forms, shape, a, b, kept, c = values
        letters, sizes = (cgutils.unpack_tuple(builder, each) for each in (forms, shape))
        arguments = by_reference(*letters, *sizes, ir.DoubleType()(1))
        arguments += [*matrix(a), *matrix(b), *by_reference(kept), *matrix(c)]
        function = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(builder.inttoptr(address, function.as_pointer()), arguments)

    letters, sizes = types.UniTuple(types.uint8, 2), types.UniTuple(_COUNT, 3)
    return types.void(types.intp, letters, sizes, _MATRIX, _MATRIX, types.float64, _MATRIX), emit
