"""Threads that share out a compiled loop, safely from any thread and after a fork.

Numba's own `prange` aborts the process after a fork (with GNU OpenMP) or on a second caller
(without OpenMP), and a sleeping thread takes longer to wake than a mid-sized gradient takes. Here
the caller offers a share to each thread on a board, which they watch for a while after each job,
and does itself those that nobody takes. Who does a share has no effect on the result.
"""

import os
from functools import cache
from queue import SimpleQueue
from threading import Thread
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy import ndarray

from implementations.fused.simd import INTP, compiled, entry

THREADS = numba.config.NUMBA_NUM_THREADS
PATIENCE = 2000  # looks at the board before a thread goes to sleep: under a millisecond
SEAT = 16  # entries of the board for each thread, so that no two watch the same cache line
FREE, TAKEN, OFFERED = range(3)  # a seat's first entry; the next two say what the job is
SHARE = ir.FunctionType(ir.VoidType(), [INTP] * 3)  # k, shares, and where the arguments are

without_gil = numba.njit(cache=True, error_model="numpy", nogil=True)
_give_way = types.ExternalFunction(
    "SwitchToThread" if os.name == "nt" else "sched_yield", types.int32()
)


def ready() -> ndarray:
    """Wake the threads, and return their board."""
    board, alarms = _team()
    for alarm in alarms:
        if alarm.empty():
            alarm.put(None)
    return board


@compiled
def run(board: ndarray, work: tuple) -> None:
    """Do the `job`, in one share for each thread. Call this `without_gil`."""
    shares = len(board) // SEAT
    if not _swap(board, 0, FREE, TAKEN):  # the team is working for another caller
        for k in range(shares):
            _do(work, k, shares)
        return
    for k in range(1, shares):
        board[k * SEAT + 1], board[k * SEAT + 2] = work
        _swap(board, k * SEAT, FREE, OFFERED)
    _do(work, 0, shares)
    for k in range(1, shares):
        _take(board, k)
    for k in range(1, shares):
        while not _swap(board, k * SEAT, FREE, FREE):
            _give_way()
    _swap(board, 0, TAKEN, FREE)


@compiled
def _take(board: ndarray, k: int) -> bool:
    """Do share k, if it is on offer."""
    if not _swap(board, k * SEAT, OFFERED, TAKEN):
        return False
    _do((board[k * SEAT + 1], board[k * SEAT + 2]), k, len(board) // SEAT)
    return _swap(board, k * SEAT, TAKEN, FREE)


@without_gil
def _watch(board: ndarray, k: int, patience: int) -> None:
    looks = 0
    while looks < patience:
        looks = 0 if _take(board, k) else looks + 1
        _give_way()


def _serve(board: ndarray, k: int, alarm: SimpleQueue) -> None:
    while True:
        alarm.get()
        _watch(board, k, PATIENCE)


@cache
def _team() -> tuple[ndarray, list[SimpleQueue]]:
    board = np.zeros(THREADS * SEAT, np.int64)
    _watch(board, 0, 0)  # compile it here: a thread that compiles during a fork leaves a lock held
    alarms: list[SimpleQueue] = [SimpleQueue() for _ in range(1, THREADS)]
    for k, alarm in enumerate(alarms, 1):
        Thread(target=_serve, args=(board, k, alarm), name="fused", daemon=True).start()
    return board, alarms


if hasattr(os, "register_at_fork"):  # a child has none of our threads, so it starts its own
    os.register_at_fork(after_in_child=_team.cache_clear)


@intrinsic
def job(typing: Any, function: Any, arguments: Any) -> Any:
    """`function(k, shares, *arguments)`, which must not raise, as two addresses for any thread.

    They hold until the calling function returns, and do not keep the arguments alive.
    """
    call = typing.resolve_function_type(function, (types.intp, types.intp, *arguments), {})
    target = function.dispatcher.overloads[call.args]

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        stored = cgutils.alloca_once_value(builder, args[1])
        share = ir.Function(builder.module, SHARE, builder.module.get_unique_name("share"))
        share.linkage, body = "internal", ir.IRBuilder(share.append_basic_block())
        k, shares, where = share.args
        values = cgutils.unpack_tuple(body, body.load(body.inttoptr(where, stored.type)))
        context.call_internal_no_propagate(body, target.fndesc, call, [k, shares, *values])
        context.add_linking_libs([target.library])
        body.ret_void()
        addresses = [builder.ptrtoint(pointer, INTP) for pointer in (share, stored)]
        return context.make_tuple(builder, signature.return_type, addresses)

    return types.UniTuple(types.intp, 2)(function, arguments), emit


@intrinsic
def _do(_typing: Any, work: Any, k: Any, shares: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> None:
        share, stored = cgutils.unpack_tuple(builder, args[0])
        builder.call(builder.inttoptr(share, SHARE.as_pointer()), [*args[1:], stored])

    return types.void(work, types.intp, types.intp), emit


@intrinsic
def _swap(_typing: Any, board: Any, index: Any, old: Any, new: Any) -> Any:
    """Write `new` if the entry is `old`, in one step that no thread can come between. Was it?"""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        state = entry(context, builder, board, *args[:2])
        return builder.extract_value(builder.cmpxchg(state, *args[2:], "seq_cst"), 1)

    return types.boolean(board, types.intp, types.int64, types.int64), emit
