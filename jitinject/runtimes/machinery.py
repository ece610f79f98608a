"""Says which code is a runtime's own machinery, and not part of the program that it runs."""

import re
from typing import NamedTuple

NOTHING = re.compile(r"(?!)")


class Work(NamedTuple):
    """How to recognise a kind of a runtime's work in a stack."""

    functions: re.Pattern[str] = NOTHING
    """Matches the start of the name of a native function that does it."""
    threads: re.Pattern[str] = NOTHING
    """Matches the start of the name of a thread that does nothing else."""


class Machinery(NamedTuple):
    code: re.Pattern[str] = NOTHING
    """Found in the stable names of builtins, stubs, trampolines and start-up code."""
    collector: Work = Work()
    compiler: Work = Work()
    compiles_per_thread: bool = False
    """Whether each thread that runs a function compiles it for itself."""


BY_RUNTIME = {
    "JVM": Machinery(
        # A method's name has a dot before any space. Method handles and lambdas have glue code.
        code=re.compile(
            r"^[^.]*$|^[^.]* |\$\$Lambda\.|^java\.lang\.invoke\.(LambdaForm\$|\w+\$Holder\.)"
        ),
        collector=Work(
            re.compile(r"VM_(G1|Gen|Serial|Parallel|Z|X|Shenandoah|CollectFor)\w*::doit"),
            re.compile(
                r"GC Thread|G1 |[ZX](Worker|Driver|Director|Stat|Un)|Shenand|Par(allel)? ?GC"
            ),
        ),
        compiler=Work(re.compile(r"CompileBroker::"), re.compile(r"C[12] Comp|JVMCI|Sweeper")),
    ),
    "Node": Machinery(
        code=re.compile(
            r"^(Builtin|BytecodeHandler|Handler|Stub):|^JS:(js|wasm)-to-(js|wasm)"
            r"| (node:internal/|node:diagnostics_channel:|node:vm:|ext:)"
        ),
        collector=Work(
            re.compile(
                r"v8::internal::(Heap::(CollectGarbage|PerformGarbageCollection)|Scavenger|Sweeper"
                r"|ConcurrentMarking|IncrementalMarking|M(ark|inorMark)\w+Collector|PageEvacuat"
                r"|PointersUpdatingJob|ArrayBufferSweeper)"
            )
        ),
        compiler=Work(
            re.compile(
                r"v8::internal::((compiler|maglev|baseline)::|Compiler::|OptimizingCompile"
                r"|OptimizedCompilationJob|wasm::.*Compil)"
            )
        ),
        compiles_per_thread=True,
    ),
    "Bun": Machinery(
        code=re.compile(r"^JSC(?!: .*#)"),
        collector=Work(threads=re.compile(r"HeapHelper|Heap Helper|JSC Heap")),
        compiler=Work(threads=re.compile(r"JITWorker|JIT Worklist")),
        compiles_per_thread=True,
    ),
    ".NET": Machinery(
        code=re.compile(r"^stub|::IL_STUB_|^Generate\w+Stub"),
        collector=Work(re.compile(r"(WKS|SVR)::"), re.compile(r"\.NET (Server GC|BGC)")),
        compiler=Work(re.compile(r"\[libclrjit|Compiler::"), re.compile(r"\.NET Tiered")),
    ),
    "Mono": Machinery(
        code=re.compile(r"^\(wrapper |^\w*tramp\w*$"),
        collector=Work(re.compile(r"sgen_perform_collection"), re.compile(r"SGen worker")),
        compiler=Work(re.compile(r"mono_jit_compile_method")),
    ),
    "PHP": Machinery(
        code=re.compile(r"^(JIT|jit)\$\$"),
        collector=Work(re.compile(r"zend_gc_collect_cycles")),
        compiler=Work(re.compile(r"zend_jit_(compile|op_array)")),
    ),
    "Ruby": Machinery(
        collector=Work(re.compile(r"gc_(start|marks|sweep)|garbage_collect")),
        compiler=Work(re.compile(r"rb_[yz]jit_compile_iseq|[yz]jit::codegen")),
    ),
    "Erlang": Machinery(
        code=re.compile(r"^\$?global::"),
        collector=Work(re.compile(r"(erts_)?garbage_collect")),
        compiler=Work(re.compile(r"beamasm_|BeamModuleAssembler::")),
    ),
    "Julia": Machinery(
        code=re.compile(r"^(jfptr|jlcapi)::"),
        collector=Work(re.compile(r"_?i?jl_gc_collect")),
        compiler=Work(re.compile(r"i?jl_(compile_method_internal|type_infer)|llvm::")),
    ),
    "wasmtime": Machinery(
        code=re.compile(r"_trampoline|^signatures\["),
        compiler=Work(re.compile(r"<?(cranelift|regalloc2)")),
    ),
    "QEMU": Machinery(code=re.compile(r"^tcg-prologue"), compiler=Work(re.compile(r"tb_gen_code"))),
    "CPython": Machinery(
        code=re.compile(r":<frozen (importlib|runpy|site|zipimport|getpath)[\w.]*>$"),
        collector=Work(re.compile(r"gc_collect_main|_PyGC_Collect|_Py_RunGC")),
    ),
}
