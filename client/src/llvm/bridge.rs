//! The calls that the C++ side makes, as `llvm/bridge.h` declares them.
//!
//! One thread at a time works on a compilation, as on its `LLVMContext`.

use std::env;
use std::ffi::{OsStr, c_void};

use super::compilation::{LlvmCompilation, NOT_AN_ACTION};
use super::host::{Facts, Ir, Pipeline, Services, Text};
use super::{PLUGIN_FILE, UnitKind, identity, names, passes, recompile};
use crate::Kind;
use crate::ffi::guard;
use crate::inlining::CallSite;
use crate::plan::{Decision, ModulePlan};
use crate::symbol::stable_symbol;

/// Keeps a panic from looking like a crash of the compiler.
fn with<T>(
    compilation: &mut LlvmCompilation,
    otherwise: T,
    work: impl FnOnce(&mut LlvmCompilation) -> T,
) -> T {
    guard(None, None, || Some(work(compilation))).unwrap_or_else(|| {
        compilation.fail("shmbisect's plugin panicked");
        otherwise
    })
}

/// Takes the plugin out of `LD_PRELOAD`: rustc's children have no LLVM for it to bind to.
///
/// # Safety
/// Only the plugin's constructor may call this.
#[unsafe(no_mangle)]
unsafe extern "C" fn shmbisect_llvm_loaded() {
    const NAME: &str = "LD_PRELOAD";
    let list = env::var(NAME).unwrap_or_default();
    let (ours, others): (Vec<_>, Vec<_>) = list
        .split([':', ' '])
        .filter(|library| !library.is_empty())
        .partition(|library| {
            std::path::Path::new(library).file_name() == Some(OsStr::new(PLUGIN_FILE))
        });
    // SAFETY: if the plugin is in the list, this runs before `main`, when there is one thread.
    unsafe {
        match (&ours[..], &others[..]) {
            ([], _) => {}
            (_, []) => env::remove_var(NAME),
            _ => env::set_var(NAME, others.join(":")),
        }
    }
}

/// LLVMgold is about to optimise, in a linker of any name.
#[unsafe(no_mangle)]
extern "C" fn shmbisect_llvm_in_gold() {
    identity::note_gold();
}

/// Comes before the module's facts are gathered, since it may replace the module.
#[unsafe(no_mangle)]
extern "C" fn shmbisect_llvm_arrive(
    module: *const c_void,
    identifier: Text,
    pipeline: Pipeline,
    services: &'static Services,
) {
    let arrived = guard(None, false, || {
        recompile::replace_stub(&identifier.get(), pipeline, Ir::new(module, services));
        true
    });
    // Going on could compile the stub, and pass it off as the saved module.
    if !arrived {
        recompile::give_up("a module, since the plugin panicked")
    }
}

/// Starts a compilation. Null if there is nothing to obey or record.
#[unsafe(no_mangle)]
extern "C" fn shmbisect_llvm_open(
    facts: &Facts,
    services: &'static Services,
) -> Option<Box<LlvmCompilation>> {
    guard(None, None, || {
        LlvmCompilation::open(facts, services).map(Box::new)
    })
}

#[unsafe(no_mangle)]
extern "C" fn shmbisect_llvm_close(compilation: Box<LlvmCompilation>, died: bool) {
    guard(None, (), || compilation.close(died));
}

/// The handle of an IR pass. `name` is empty if no pipeline text can name it.
#[unsafe(no_mangle)]
extern "C" fn shmbisect_llvm_ir_pass(
    compilation: &mut LlvmCompilation,
    name: Text,
    class: Text,
) -> u32 {
    with(compilation, NOT_AN_ACTION, |compilation| {
        let (name, class) = (name.get(), class.get());
        if passes::always_runs(&class, compilation.has_checked_loads) {
            return NOT_AN_ACTION;
        }
        compilation.pass(Kind::Ir, &name, &class)
    })
}

/// The handle of a code generation pass.
#[unsafe(no_mangle)]
extern "C" fn shmbisect_llvm_codegen_pass(
    compilation: &mut LlvmCompilation,
    name: Text,
    title: Text,
) -> u32 {
    with(compilation, NOT_AN_ACTION, |compilation| {
        let (name, title) = (name.get(), title.get());
        let (name, alias) = passes::codegen_names(&name, &title);
        compilation.pass(Kind::Codegen, name, alias)
    })
}

/// Whether an IR pass runs. If it does, `shmbisect_llvm_end` must follow.
#[unsafe(no_mangle)]
extern "C" fn shmbisect_llvm_begin(
    compilation: &mut LlvmCompilation,
    pass: u32,
    unit_kind: UnitKind,
    function: Text,
) -> bool {
    with(compilation, true, |compilation| {
        compilation.begin(
            pass,
            unit_kind,
            (unit_kind != UnitKind::Module).then_some(&function.get()),
        )
    })
}

/// Ends the innermost IR pass or inlining.
#[unsafe(no_mangle)]
extern "C" fn shmbisect_llvm_end(compilation: &mut LlvmCompilation, changed: bool) {
    with(compilation, (), |compilation| compilation.end(changed));
}

/// Whether to inline a call, given LLVM's advice. If so, `shmbisect_llvm_end` must follow.
#[unsafe(no_mangle)]
extern "C" fn shmbisect_llvm_call_site(
    compilation: &mut LlvmCompilation,
    caller: Text,
    callee: Text,
    site: Text,
    recommended: bool,
) -> bool {
    with(compilation, recommended, |compilation| {
        let (caller, callee, site) = (caller.get(), callee.get(), site.get());
        let call = CallSite {
            caller: stable_symbol(&caller),
            callee: stable_symbol(&callee),
            site: &site,
        };
        compilation.call_site(&call, recommended)
    })
}

/// Whether to drop the cached analyses of the function that a pass has just left.
#[unsafe(no_mangle)]
extern "C" fn shmbisect_llvm_drops_analyses(compilation: &mut LlvmCompilation) -> bool {
    with(compilation, false, LlvmCompilation::drops_analyses)
}

/// Whether other threads may be compiling too, so that no option of the process's may be changed.
#[unsafe(no_mangle)]
extern "C" fn shmbisect_llvm_is_multithreaded(compilation: &mut LlvmCompilation) -> bool {
    compilation.is_multithreaded
}

/// The IR pipeline has ended.
#[unsafe(no_mangle)]
extern "C" fn shmbisect_llvm_optimised(compilation: &mut LlvmCompilation) {
    with(compilation, (), LlvmCompilation::optimised);
}

/// Whether code is generated at the compiler's own level, and not as at `-O0`.
#[unsafe(no_mangle)]
extern "C" fn shmbisect_llvm_back_end(compilation: &mut LlvmCompilation) -> bool {
    with(compilation, true, LlvmCompilation::back_end)
}

/// Whether a code generation pass runs. LLVM does not say when or how it ends.
#[unsafe(no_mangle)]
extern "C" fn shmbisect_llvm_codegen(
    compilation: &mut LlvmCompilation,
    pass: u32,
    description: Text,
) -> bool {
    with(compilation, true, |compilation| {
        let description = description.get();
        compilation.codegen(pass, names::described_function(&description).as_deref())
    })
}

/// Whether GlobalISel selects a function, or a whole module.
#[unsafe(no_mangle)]
extern "C" fn shmbisect_llvm_gisel(
    compilation: &mut LlvmCompilation,
    unit_kind: UnitKind,
    function: Text,
) -> bool {
    with(compilation, true, |compilation| {
        compilation.gisel((unit_kind != UnitKind::Module).then_some(&function.get()))
    })
}

/// Whether any answer may be no.
#[unsafe(no_mangle)]
extern "C" fn shmbisect_llvm_may_skip(compilation: &LlvmCompilation) -> bool {
    guard(None, true, || {
        let mut plans = compilation.plans();
        plans.any(|plan| ModulePlan::uniform(plan) != Some(Decision::Run))
    })
}
