"""One cache line of floats as a Numba value, for the fused kernel.

Numba's own vectoriser gives up on rows of a few dozen entries, which is where most tables are.
LLVM lowers these lines to whatever the processor has: one AVX-512 register, two AVX2, four NEON.
Offsets count entries from an array's first, in memory order, and nothing checks them.

Numba's cache watches only the file of the function that is called, so after an edit in this folder
delete its `__pycache__`, and that of the floor.
"""

from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model
from numba.np.arrayobj import populate_array

LINE_BYTES = 64
INT, INTP = ir.IntType(32), ir.IntType(64)

# Neither can allocate: that spares them the counts of references, which the cores would fight over.
compiled = njit(cache=True, error_model="numpy", _nrt=False)
inlined = njit(cache=True, error_model="numpy", forceinline=True, _nrt=False)


class Line(types.Type):
    def __init__(self, dtype: types.Float) -> None:
        self.dtype, self.lanes = dtype, 8 * LINE_BYTES // dtype.bitwidth
        super().__init__(f"Line({dtype})")


@register_model(Line)
class _LineModel(models.PrimitiveModel):
    def __init__(self, manager: Any, line: Line) -> None:
        lane = manager.lookup(line.dtype).get_value_type()
        super().__init__(manager, line, ir.VectorType(lane, line.lanes))


def entry(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    first = entry(context, builder, array_type, array, offset)
    return builder.bitcast(first, context.get_value_type(Line(array_type.dtype)).as_pointer())


def _shuffle(builder: Any, line: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(line, line, ir.VectorType(INT, len(lanes))(lanes))


def _repeat(builder: Any, value: Any, lanes: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, INT(0))
    return _shuffle(builder, first, [0] * lanes)


@intrinsic
def itemsize(_typing: Any, array: Any) -> Any:
    """As a constant, which `array.itemsize` is not. LLVM needs that to unroll a loop over lines."""
    return types.intp(array), lambda *_: INTP(array.dtype.bitwidth // 8)


@intrinsic
def load(_typing: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=1)

    return Line(array.dtype)(array, types.intp), emit


@intrinsic
def load_first(_typing: Any, array: Any, offset: Any, count: Any) -> Any:
    """`count` entries and then zeros. The memory behind the zeros is not touched."""
    line = Line(array.dtype)

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        address, zeros = (
            _address(context, builder, array, *args[:2]),
            context.get_constant_null(line),
        )
        lanes = ir.VectorType(INT, line.lanes)(list(range(line.lanes)))
        wanted = builder.icmp_signed("<", lanes, _repeat(builder, args[2], line.lanes))
        operands = [address, INT(1), wanted, zeros]
        kind = ir.FunctionType(zeros.type, [operand.type for operand in operands])
        name = f"llvm.masked.load.v{line.lanes}f{line.dtype.bitwidth}.p0"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)

    return line(array, types.intp, types.int32), emit


@intrinsic
def store(_typing: Any, array: Any, offset: Any, line: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, *args[:2]), align=1)

    return types.void(array, types.intp, line), emit


@intrinsic(prefer_literal=True)
def on_stack(_typing: Any, like: Any, size: Any) -> Any:
    """`size` bytes, a constant, until the function returns. LLVM may keep them in registers."""
    kind, width = types.Array(like.dtype, 1, "C"), like.dtype.bitwidth // 8
    length = size.literal_value // width

    def emit(context: Any, builder: Any, _signature: Any, _args: Any) -> Any:
        array = context.make_array(kind)(context, builder)
        room = cgutils.alloca_once(builder, context.get_data_type(like.dtype), length)
        room.align = LINE_BYTES
        populate_array(array, room, [INTP(length)], [INTP(width)], width, meminfo=None)
        return array._getvalue()

    return kind(like, size), emit


@intrinsic
def prefetch(_typing: Any, array: Any, offset: Any) -> Any:
    """Start bringing a line into the nearest cache. Any offset is harmless."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        address = builder.bitcast(_address(context, builder, array, *args), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, INT, INT, INT])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [address, INT(0), INT(3), INT(1)])  # to read, locality 3, data

    return types.void(array, types.intp), emit


@intrinsic
def splat(_typing: Any, array: Any, value: Any) -> Any:
    """`value` in every lane, in the dtype of `array`."""
    line = Line(array.dtype)

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return _repeat(builder, args[1], line.lanes)

    return line(array, array.dtype), emit


@intrinsic
def multiply_add(_typing: Any, a: Any, b: Any, c: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.fadd(
            builder.fmul(*args[:2], flags=["contract"]), args[2], flags=["contract"]
        )

    return a(a, a, a), emit


@intrinsic
def total(_typing: Any, line: Any) -> Any:
    """The sum of the lanes, by halving."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        (value,) = args
        while (half := value.type.count // 2) > 0:
            low, high = (_shuffle(builder, value, list(range(i, i + half))) for i in (0, half))
            value = builder.fadd(low, high)
        return builder.extract_element(value, INT(0))

    return line.dtype(line), emit
