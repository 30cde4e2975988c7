"""Loops that numba compiles once for each machine, and that later run without importing it.

Importing numba and loading a function from its own cache takes half a second in every process,
which is more than most of these loops need for a corpus. Loading the machine code takes a tenth
of that.

A loop takes contiguous arrays and integers, and returns an integer. Inside it an array is a bare
pointer: it can be indexed, but has no length and no bounds check. A loop allocates nothing, raises
nothing, and runs without the GIL. It may call plain functions that call no other.
"""

import ctypes
import inspect
import threading
from collections.abc import Callable
from functools import cache, wraps
from importlib.util import find_spec
from pathlib import Path
from types import FunctionType
from typing import Any, ParamSpec

import numpy as np

from corpusops.errors import UsageError
from corpusops.words.cache import cached

P = ParamSpec("P")

_ENTRY = "loop"
_LOCK = threading.Lock()


def compiled(loop: Callable[P, int]) -> Callable[P, int]:
    @wraps(loop)
    def call(*arguments: Any) -> int:
        dtypes = tuple(one.dtype.char if isinstance(one, np.ndarray) else "" for one in arguments)
        with _LOCK:
            function = _load(loop, dtypes)
        return int(function(*map(_word, arguments)))

    return call  # type: ignore[return-value]


def _word(argument: Any) -> int:
    if not isinstance(argument, np.ndarray):
        return int(argument)
    assert argument.flags.c_contiguous
    return argument.ctypes.data


def require_compiler() -> None:
    if not find_spec("numba"):
        raise UsageError(
            "`dedup`, `decontaminate` and `find` need the curate extra. "
            "Run: pip install 'duckdb>=2' numba"
        )


@cache
def _load(loop: FunctionType, dtypes: tuple[str, ...]) -> Any:
    require_compiler()
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    processor = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    machine = target.create_target_machine(*processor, opt=3, jit=True)
    # The functions and constants that a loop imports are compiled in too.
    files = {__file__, inspect.getfile(loop), *map(inspect.getfile, _callees(loop).values())}
    sources = [Path(file).read_bytes() for file in sorted(files)]
    constants = {k: v for k, v in loop.__globals__.items() if isinstance(v, int | np.integer)}
    key = (
        sources,
        constants,
        loop.__name__,
        dtypes,
        machine.triple,
        processor,
        llvm.llvm_version_info,
    )
    code = cached(key, lambda: machine.emit_object(_compile(loop, dtypes, machine)))

    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    kinds = [ctypes.c_void_p if dtype else ctypes.c_int64 for dtype in dtypes]
    function: Any = ctypes.CFUNCTYPE(ctypes.c_int64, *kinds)(engine.get_function_address(_ENTRY))
    # The code lives as long as its engine does.
    function.engine = engine
    return function


def _callees(loop: FunctionType) -> dict[str, FunctionType]:
    named = {name: loop.__globals__.get(name) for name in loop.__code__.co_names}
    return {name: one for name, one in named.items() if isinstance(one, FunctionType)}


def _compile(loop: FunctionType, dtypes: tuple[str, ...], machine: Any) -> Any:
    """An LLVM module that holds the loop, and needs nothing of numba to run."""
    import llvmlite.binding as llvm
    import numba

    callees = _callees(loop).items()
    scope = loop.__globals__ | {name: numba.njit(one, error_model="numpy") for name, one in callees}
    pointer: Any = numba.types.CPointer
    kinds = [pointer(numba.from_dtype(np.dtype(one))) if one else numba.int64 for one in dtypes]
    compile_ = numba.cfunc(numba.int64(*kinds), error_model="numpy")
    function = compile_(FunctionType(loop.__code__, scope))
    module = llvm.parse_assembly(function.inspect_llvm())
    module.get_function(function.native_name).name = _ENTRY
    # Once LLVM knows that nothing else calls in, it drops numba's handling of exceptions.
    for one in (*module.functions, *module.global_variables):
        if one.name != _ENTRY and not one.is_declaration:
            one.linkage = "internal"
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(3))
    builder.getModulePassManager().run(module, builder)
    needed = [one.name for one in module.functions if one.is_declaration]
    if outside := [name for name in needed if not name.startswith("llvm.")]:
        raise TypeError(f"{loop.__name__} allocates or may raise, as it calls {outside}.")
    return module
