//! What the C++ side does for the Rust side, as `gcc/plugin.cpp` defines it.
//!
//! Each function is about the pass whose gate is being asked, and the function that it is to run on.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// A C string for the duration of a call.
#[repr(transparent)]
struct CText(*const c_char);

/// A function in GCC's call graph.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Caller(*mut c_void);

/// One of GCC's debug counters.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct GccCounter(c_int);

type Callers = Vec<(String, Caller)>;

#[repr(C)]
pub struct Host {
    /// Whether the pass comes from another plugin, and would not run at `-O0`.
    pub is_optional_elsewhere: extern "C" fn() -> bool,
    /// Whether the function has code that compiles only once its constants are folded.
    pub needs_constants: extern "C" fn() -> bool,
    flag: extern "C" fn(CText) -> *mut c_int,
    each_caller: extern "C" fn(extern "C" fn(&mut Callers, CText, Caller), &mut Callers),
    /// Keeps the inliner from a function's calls, other than those that must be inlined.
    pub keep_calls: extern "C" fn(Caller),
    find_counter: extern "C" fn(CText) -> GccCounter,
    /// How many transformations a counter has been asked about.
    pub count: extern "C" fn(GccCounter) -> u32,
    /// Asks it about one more.
    pub advance: extern "C" fn(GccCounter),
    limit: extern "C" fn(CText),
    dump: extern "C" fn(CText) -> bool,
    add_assembly: extern "C" fn(CText),
}

fn with_text<T>(text: impl Into<Vec<u8>>, call: extern "C" fn(CText) -> T) -> T {
    let text = CString::new(text).expect("names and paths hold no NUL");
    call(CText(text.as_ptr()))
}

impl Host {
    /// Sets an option such as `fearly-inlining`, and gives the value that it had.
    pub fn replace_flag(&self, option: &str, value: c_int) -> c_int {
        // SAFETY: the options that this crate names are `int` fields of GCC's global options, and
        // GCC has one thread.
        unsafe { with_text(option, self.flag).replace(value) }
    }

    /// The functions that call any other, with their symbols.
    pub fn callers(&self) -> Callers {
        extern "C" fn visit(callers: &mut Callers, symbol: CText, caller: Caller) {
            // SAFETY: a symbol is a C string.
            let symbol = unsafe { CStr::from_ptr(symbol.0) };
            callers.push((symbol.to_string_lossy().into(), caller));
        }
        let mut callers = Vec::new();
        (self.each_caller)(visit, &mut callers);
        callers
    }

    /// `None` if this GCC has no such counter, or cannot say where it stands.
    pub fn counter(&self, name: &str) -> Option<GccCounter> {
        Some(with_text(name, self.find_counter)).filter(|counter| counter.0 >= 0)
    }

    /// Acts as `-fdbg-cnt=` with this value would.
    pub fn limit(&self, ranges: &str) {
        with_text(ranges, self.limit);
    }

    /// Prints the function, or the symbol table if there is none. Says whether it could.
    pub fn dump(&self, path: &Path) -> bool {
        with_text(path.as_os_str().as_bytes(), self.dump)
    }

    /// Adds assembly to a program that is generated at link time. Otherwise it does nothing.
    pub fn add_assembly(&self, text: &str) {
        with_text(text, self.add_assembly);
    }
}
