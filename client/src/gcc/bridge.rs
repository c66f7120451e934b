//! The calls that the C++ side makes. GCC has one thread.

use std::borrow::Cow;
use std::cell::RefCell;
use std::ffi::{CStr, c_char};

use super::{compilation::GccCompilation, host::Host};
use crate::ffi::guard;

thread_local! {
    static COMPILATION: RefCell<Option<GccCompilation>> = const { RefCell::new(None) };
}

/// # Safety
/// `text` must be null, or a C string that outlives the result.
unsafe fn read<'a>(text: *const c_char) -> Option<Cow<'a, str>> {
    // SAFETY: the caller promises that.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy())
}

/// # Safety
/// Each text must be null or a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn shmbisect_gcc_open(
    host: &'static Host,
    source: *const c_char,
    target: *const c_char,
    is_link: bool,
) {
    // SAFETY: the caller promises that.
    let [source, target] = [source, target].map(|it| unsafe { read(it) }.unwrap_or_default());
    COMPILATION.set(guard(None, None, || {
        GccCompilation::open(host, &source, &target, is_link)
    }));
}

/// Whether a pass may run. One that has no name, or is off already, only ends the one before it.
///
/// # Safety
/// Each text must be null or a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn shmbisect_gcc_gate(pass: *const c_char, symbol: *const c_char) -> bool {
    // SAFETY: the caller promises that.
    let [pass, symbol] = [pass, symbol].map(|it| unsafe { read(it) });
    COMPILATION.with_borrow_mut(|compilation| {
        let Some(compilation) = compilation else {
            return true;
        };
        let runs = guard(None, None, || {
            compilation.end();
            Some(pass.is_none_or(|pass| compilation.begin(&pass, symbol.as_deref())))
        });
        runs.unwrap_or_else(|| {
            compilation.fail("shmbisect's plugin panicked");
            true
        })
    })
}

/// GCC does not get here if it crashes, so the record then stays open.
#[unsafe(no_mangle)]
extern "C" fn shmbisect_gcc_close() {
    guard(None, None, || COMPILATION.take().map(GccCompilation::close));
}
