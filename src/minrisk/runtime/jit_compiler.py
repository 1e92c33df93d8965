"""Numba compilers that optimize each entry point once, together with the helpers that it calls.

By default, Numba optimizes each helper, generates machine code for it that never runs, and optimizes it again
in each caller. It also compiles a helper again for each integer literal that is passed to it.
"""

import gc
from collections.abc import Callable, Mapping

import llvmlite.binding as llvm
from numba.core import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.core.registry import CPUDispatcher


class _Library(JITCodeLibrary):
    """The LLVM module of an entry point, into which its helpers are linked."""

    has_refcounts = True
    optimizes_size = False

    def _optimize_functions(self, ll_module: llvm.ModuleRef) -> None:
        """Only promote variables to registers, which shrinks the code that is inlined."""
        ll_module.data_layout = str(self.codegen.target_data)
        pass_builder = self.codegen._pass_builder()
        passes = llvm.create_new_function_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        for function in ll_module.functions:
            if not function.is_declaration:
                passes.run(function, pass_builder)
                if self.optimizes_size:
                    function.add_function_attribute("optsize")

    def _optimize_final_module(self) -> None:
        """Skip the first of Numba's two pipelines unless there are reference counts for it to prune."""
        if self.has_refcounts:
            super()._optimize_final_module()
        else:
            passes, pass_builder = self.codegen._module_pass_manager()
            passes.run(self._final_module, pass_builder)


class _HelperLibrary(_Library):
    """An LLVM module that is only ever linked into others."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class EntryPointCompiler(Compiler):
    """Compiles a function that Python calls."""

    optimizes_size = False

    def compile_extra(self, func: Callable[..., object]) -> CompileResult:
        library = _Library(self.state.targetctx.codegen(), func.__qualname__)
        library.has_refcounts = self.state.flags.nrt
        library.optimizes_size = self.optimizes_size
        library.enable_object_caching()
        self.state.library = library
        # The compiler's many objects trigger full collections, each of which traverses every imported module.
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(func)
        finally:
            if was_enabled:
                gc.enable()


class CompactCompiler(EntryPointCompiler):
    """Compiles a function that Python calls, without unrolling its loops."""

    optimizes_size = True


class HelperCompiler(Compiler):
    """Compiles a function to LLVM IR for its compiled callers, and generates no machine code."""

    def compile_extra(self, func: Callable[..., object]) -> CompileResult:
        self.state.library = _HelperLibrary(self.state.targetctx.codegen(), func.__qualname__)
        self.state.flags.no_compile = True
        self.state.flags.no_cpython_wrapper = True
        result = super().compile_extra(func)
        # Numba identifies a compiled function by its entry point, which must be a unique built-in method.
        entry_point = [result.fndesc].copy
        result.target_context.insert_user_function(entry_point, result.fndesc, [result.library])
        return result._replace(entry_point=entry_point)


class HelperDispatcher(CPUDispatcher):
    """Compiles a helper for the types of its arguments, and not for the values of literals."""

    def __init__(self, function: Callable[..., object], options: Mapping[str, object]) -> None:
        target_options = {**options, "nopython": True, "forceinline": True}
        super().__init__(function, targetoptions=target_options, pipeline_class=HelperCompiler)

    def get_call_template(  # type: ignore[override]
        self, args: tuple[types.Type, ...], kws: dict[str, types.Type]
    ) -> object:
        return super().get_call_template(tuple(map(types.unliteral, args)), kws)
