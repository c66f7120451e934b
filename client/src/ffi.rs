//! The C interface. `include/shmbisect.h` is generated from this file, comments included.

#![expect(
    clippy::missing_safety_doc,
    reason = "the header's preamble has the rules for all functions"
)]

use std::{
    borrow::Cow,
    ffi::{CStr, c_char},
    panic::{self, AssertUnwindSafe},
    slice,
};

use crate::{Client, Descriptor, Kind, Module, PassHandle, Ticket, UnitHandle};

/// The kind of a pass over LLVM IR.
pub const SHMBISECT_KIND_IR: u32 = 0;
/// The kind of a code generation pass.
pub const SHMBISECT_KIND_CODEGEN: u32 = 1;
/// The kind of the inlining of one call site.
pub const SHMBISECT_KIND_INLINE: u32 = 2;
/// The kind of GlobalISel's selection of one function.
pub const SHMBISECT_KIND_GISEL: u32 = 3;
/// The kind of any other step.
pub const SHMBISECT_KIND_CUSTOM: u32 = 4;

/// Bytes that need no terminator. A null `data` is an empty string.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Str {
    /// The first byte.
    pub data: *const c_char,
    /// How many there are.
    pub size: usize,
}

impl Str {
    /// # Safety
    /// `data` must be null, or point to `size` bytes that do not change during `'a`.
    pub unsafe fn bytes<'a>(self) -> &'a [u8] {
        if self.data.is_null() {
            return &[];
        }
        // SAFETY: the caller's promise.
        unsafe { slice::from_raw_parts(self.data.cast(), self.size) }
    }

    /// # Safety
    /// As for [`Str::bytes`].
    pub unsafe fn text<'a>(self) -> Cow<'a, str> {
        // SAFETY: the caller's promise.
        text(unsafe { self.bytes() })
    }
}

/// Names that are not UTF-8 are escaped. Replacing their bytes would make different ones equal.
fn text(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| bytes.escape_ascii().to_string().into(), Cow::from)
}

/// What tells a module from all others. Any part may be empty, but each must
/// be the same in every trial: no addresses, process ids or temporary names.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct RawDescriptor {
    /// What people call it, such as a source path.
    pub name: Str,
    /// Where in the pipeline it is, if it is compiled in several stages.
    pub stage: Str,
    /// What it is compiled for.
    pub target: Str,
    /// For modules that agree in the rest: an identity of your own, or the
    /// module's content before optimisation. Only its hash is kept.
    pub identity: Str,
}

/// Runs `work`, and gives `otherwise` if it panics. The plan may not have been obeyed then, so the
/// trial of `module` is void.
pub fn guard<T>(module: Option<&Module>, otherwise: T, work: impl FnOnce() -> T) -> T {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        if let Some(module) = module {
            let _ = panic::catch_unwind(AssertUnwindSafe(|| {
                module.fail("shmbisect's library panicked")
            }));
        }
        otherwise
    })
}

fn with_module<T: Copy>(
    module: Option<&Module>,
    otherwise: T,
    work: impl FnOnce(&Module) -> T,
) -> T {
    guard(module, otherwise, || module.map_or(otherwise, work))
}

/// Whether this process has a region or a plan file. If not, there is no need
/// to work out names or identities.
#[unsafe(no_mangle)]
pub extern "C" fn shmbisect_attached() -> bool {
    guard(None, false, || Client::global().is_some())
}

/// Starts a compilation of a module. Gives null when unattached, which every
/// other function accepts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn shmbisect_open(descriptor: RawDescriptor) -> Option<Box<Module>> {
    guard(None, None, || {
        let RawDescriptor {
            name,
            stage,
            target,
            identity,
        } = descriptor;
        // SAFETY: strings are valid during the call, as the header demands.
        let (name, stage, target, identity) = unsafe {
            (
                &name.text(),
                &stage.text(),
                &target.text(),
                identity.bytes(),
            )
        };
        let module = Module::open(&Descriptor {
            name,
            stage,
            target,
            identity,
        });
        module.info().is_some().then(|| Box::new(module))
    })
}

/// The handle of a pass. `kind` is one of the SHMBISECT_KIND constants, and
/// `alias` is empty or another name that plans may use. Equal arguments give
/// equal handles.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn shmbisect_intern_pass(
    module: Option<&Module>,
    kind: u32,
    name: Str,
    alias: Str,
) -> PassHandle {
    with_module(module, PassHandle::default(), |module| {
        let kind = Kind::ALL.get(kind as usize).copied().unwrap_or_else(|| {
            module.fail(&format!(
                "{kind} is not one of the SHMBISECT_KIND constants"
            ));
            Kind::Custom
        });
        // SAFETY: strings are valid during the call, as the header demands.
        unsafe { module.pass(kind, &name.text(), &alias.text()) }
    })
}

/// The handle of a unit: what a pass runs on. `function` is empty, or names the
/// function that the unit is or is part of. Equal arguments give equal handles.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn shmbisect_intern_unit(
    module: Option<&Module>,
    name: Str,
    function: Str,
) -> UnitHandle {
    with_module(module, UnitHandle::NONE, |module| {
        // SAFETY: strings are valid during the call, as the header demands.
        let (name, function) = unsafe { (name.text(), function.text()) };
        module.unit(
            &name,
            Some(&*function).filter(|function| !function.is_empty()),
        )
    })
}

/// Records the next instance of `pass` on `unit`, and says whether it runs.
#[unsafe(no_mangle)]
pub extern "C" fn shmbisect_ask(
    module: Option<&Module>,
    pass: PassHandle,
    unit: UnitHandle,
) -> Ticket {
    with_module(module, Ticket::UNRECORDED, |module| module.ask(pass, unit))
}

/// Says whether an action that ran changed anything. This is optional, but
/// shortens the search. Actions may nest, and be finished in any order.
#[unsafe(no_mangle)]
pub extern "C" fn shmbisect_finish(module: Option<&Module>, ticket: Ticket, changed: bool) {
    with_module(module, (), |module| module.finish(ticket, changed));
}

/// Says that the compilation is complete, and frees the module. No other thread
/// may still be using it.
#[unsafe(no_mangle)]
pub extern "C" fn shmbisect_close(module: Option<Box<Module>>) {
    guard(None, (), || {
        module.into_iter().for_each(|module| module.close())
    });
}

/// The one-call form, which needs no set-up: whether the step named by the
/// NUL-terminated `key` runs. A key always gets the same answer in a trial.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn shmbisect_should_run(key: *const c_char) -> bool {
    if key.is_null() {
        return true;
    }
    // SAFETY: `key` is not null, so it is a valid string, as the header demands.
    let key = unsafe { CStr::from_ptr(key) };
    guard(None, true, || crate::should_run(&text(key.to_bytes())))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{JobId, plan::Plan, region::Region};

    #[test]
    fn a_panic_stops_here_and_voids_the_trial() {
        let folder = tempfile::tempdir().unwrap();
        let region = Region::create(folder.path().join("region"), 1, &Plan::default()).unwrap();
        let module = Client::new(&region, JobId(0))
            .open(&Descriptor::default())
            .unwrap();
        assert!(with_module(Some(&module), true, |_| panic!("on purpose")));
        assert!(
            region
                .records()
                .unwrap_err()
                .to_string()
                .contains("panicked")
        );
    }

    #[test]
    fn names_that_are_not_utf8_stay_distinct() {
        assert_eq!([text(b"f\xfe"), text(b"f\xff")], ["f\\xfe", "f\\xff"]);
    }
}
