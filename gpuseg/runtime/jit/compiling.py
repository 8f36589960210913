"""Spare Numba the work that it would repeat, which is about half of its time.

- It optimises and assembles every helper, links that into its caller, and does both again, at each depth of the calls.
  Here a helper waits until it is part of what Python calls.
- It searches all its templates for every `+` and `[]`, several times over. Here each answer is kept.
- It searches every function for closures and array expressions. One that allocates nothing has none.
- It makes a great many objects, and the garbage collector would search them again and again.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import llvmlite.binding as llvm
from numba.core import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.core.typed_passes import NopythonRewrites
from numba.core.untyped_passes import InlineClosureLikes

from gpuseg.runtime.jit import generic_code

_search_templates = types.Function.get_call_type
_operators: dict[Any, Any] = {}


@contextmanager
def with_shortcuts(context: Any, is_generic: bool) -> Iterator[None]:
    """Applies to what the block compiles. The lock keeps out other threads' functions, which are not ours to change."""
    with global_compiler_lock:
        rtsys.initialize(context)
        codegen = context.codegen()
        usual_library = codegen._library_class
        usual_call_type = types.Function.get_call_type
        collecting = gc.isenabled()
        try:
            codegen._library_class = _LightLibrary if is_generic else _Library
            types.Function.get_call_type = _call_type  # type: ignore[method-assign]
            gc.disable()
            yield
        finally:
            codegen._library_class = usual_library
            types.Function.get_call_type = usual_call_type  # type: ignore[method-assign]
            if generic_code.is_preferred():
                gc.freeze()  # the process will end before the memory is missed
            if collecting:
                gc.enable()


def _call_type(self: Any, context: Any, args: Any, kws: Any) -> Any:
    if kws or getattr(self.typing_key, "__module__", None) != "_operator":
        return _search_templates(self, context, args, kws)
    if (key := (self, *args)) not in _operators:
        _operators[key] = _search_templates(self, context, args, kws)
    return _operators[key]


class WithoutArrayPasses(Compiler):
    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [step for step in pipeline.passes if step[0] not in (InlineClosureLikes, NopythonRewrites)]
        return [pipeline]


class _Library(JITCodeLibrary):
    """It puts off optimising and assembling until someone wants the address of one of its functions."""

    _is_deferred = False

    def finalize(self) -> None:
        self._raise_if_finalized()
        for library in dict.fromkeys(self._linking_libraries):
            self._reload_init.update(library._reload_init)
            self._final_module.link_in(library._get_module_for_linking(), preserve=True)
        self._finalized = self._is_deferred = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        if self._is_deferred:
            if not any(function.name == name for function in self.get_defined_functions()):
                return 0
            self._is_deferred = False
            self._optimize_final_module()
            self._finalize_final_module()
        return super().get_pointer_to_function(name)

    @property
    def codegen(self) -> Any:
        return _WithoutAddresses(self._codegen) if self._is_deferred else self._codegen

    def _optimize_functions(self, ll_module: Any) -> None:
        """Just enough to keep the code short, and to drop the counting of references that would hinder the rest."""
        ll_module.data_layout = self._codegen._data_layout
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_instruction_combine_pass()
        passes.add_refprune_pass()
        passes.run(ll_module, self._codegen._pass_builder())


class _LightLibrary(_Library):
    """For generic code, whose compiling takes longer than all its runs."""

    def _optimize_final_module(self) -> None:
        tuning = llvm.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_vectorization = True
        tuning.loop_unrolling = tuning.loop_interleaving = False
        builder = llvm.create_pass_builder(self._codegen._tm, tuning)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(self._final_module, builder)


class _WithoutAddresses:
    """The code generator, as a helper sees it. Only code that touches Python objects needs an environment."""

    def __init__(self, codegen: Any) -> None:
        self._codegen = codegen

    def __getattr__(self, name: str) -> Any:
        return getattr(self._codegen, name)

    def set_env(self, _name: str, _environment: Any) -> None:
        pass
