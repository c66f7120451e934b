//! The library that is preloaded where the plugin is not. It does nothing until the real rustc starts.
//!
//! Behind a script or proxy that stands for rustc, it then hands that command, as the script left it,
//! to the launcher: see `src/compilers/rustc/wrap.rs`. In a rustc that has no plugin, it gives LLVM the
//! launcher's options: see `stock.rs` there.
//!
//! `build.rs` compiles this file alone, so it uses nothing but `std`.

use std::ffi::{CString, OsString, c_char, c_int, c_void};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::sync::{Mutex, OnceLock};
use std::{env, process::Command};

const HOOK: &str = "SHMBISECT_RUSTC_HOOK";
const OPTIONS: &str = "SHMBISECT_LLVM_OPTIONS";

unsafe extern "C" {
    fn writev(descriptor: c_int, parts: *const Part, count: c_int) -> isize;
    fn pipe(ends: &mut [c_int; 2]) -> c_int;
    fn dlsym(library: *mut c_void, name: *const c_char) -> Option<ParseOptions>;
}

/// `LLVMParseCommandLineOptions`, of LLVM's stable C interface.
type ParseOptions = unsafe extern "C" fn(c_int, *const *const c_char, *const c_char);

/// `struct iovec`.
#[repr(C)]
struct Part(*const c_void, usize);

/// The start of a line of LLVM's log. It is set only in a rustc that was given options.
static LINE: OnceLock<Mutex<Vec<u8>>> = OnceLock::new();

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    let Ok(program) = env::current_exe() else {
        return;
    };
    if !program.ends_with("rustc") || !program.with_file_name("../lib/rustlib").is_dir() {
        return;
    }
    let (options, launcher) = (env::var(OPTIONS), env::var_os(HOOK));
    leave_environment();
    let failure = match (options, launcher) {
        (Ok(options), _) => give_to_llvm(&options).and(keep_to_one_thread()).err(),
        (_, Some(launcher)) => Some(become_launcher(launcher, &program)),
        _ => None,
    };
    if let Some(failure) = failure {
        eprintln!("shmbisect: cannot attach rustc: {failure}");
        std::process::exit(2);
    }
}

/// Keeps this library out of the processes that follow.
fn leave_environment() {
    let preloaded = env::var("LD_PRELOAD").unwrap_or_default();
    let mut others = Vec::from_iter(preloaded.split([':', ' ']));
    others.retain(|library| !library.is_empty() && !library.ends_with("/libshmbisect-rustc.so"));
    // SAFETY: this runs before `main`, when there is one thread.
    unsafe {
        env::remove_var(HOOK);
        env::remove_var(OPTIONS);
        match others.is_empty() {
            true => env::remove_var("LD_PRELOAD"),
            false => env::set_var("LD_PRELOAD", others.join(":")),
        }
    }
}

/// Returns only if it cannot.
fn become_launcher(launcher: OsString, rustc: &Path) -> String {
    let mut command = Command::new(launcher);
    command.args(env::args_os().skip(1));
    command.env("SHMBISECT_RUSTC", rustc).exec().to_string()
}

/// The loader has initialised LLVM's library by now, as it does those of the program before one that
/// is preloaded. The options keep their values when rustc adds its own.
fn give_to_llvm(options: &str) -> Result<(), String> {
    // SAFETY: the name is a C string, and a null handle searches the whole process.
    let parse = unsafe {
        dlsym(
            std::ptr::null_mut(),
            c"LLVMParseCommandLineOptions".as_ptr(),
        )
    };
    let parse = parse.ok_or("it does not have LLVM as a shared library")?;
    let words = ["rustc"].into_iter().chain(options.lines());
    // LLVM may keep pointers to the words, so they are never freed.
    let words = words.map(|word| CString::new(word).unwrap_or_default().into_raw());
    let words = Vec::from_iter(words.map(<*mut c_char>::cast_const));
    LINE.get_or_init(Mutex::default);
    // SAFETY: these are as many C strings as are counted.
    unsafe { parse(words.len() as c_int, words.as_ptr(), c"".as_ptr()) };
    Ok(())
}

/// LLVM numbers passes with one counter, so its threads would make each number mean any pass. rustc
/// starts a second thread only with a token from its jobserver, so it gets one that has none.
fn keep_to_one_thread() -> Result<(), String> {
    let mut ends = [0; 2];
    // SAFETY: it writes two descriptors. Unlike those of `std`, they stay open for the linker.
    if unsafe { pipe(&mut ends) } != 0 {
        return Err(std::io::Error::last_os_error().to_string());
    }
    let flags = format!("--jobserver-auth={},{}", ends[0], ends[1]);
    // SAFETY: this runs before `main`, when there is one thread.
    unsafe { env::set_var("CARGO_MAKEFLAGS", flags) };
    Ok(())
}

/// Stands in for the C library's, to join the ten pieces in which LLVM writes each line of its log.
/// So many system calls take longer than the compile.
///
/// # Safety
/// As for `write`.
#[unsafe(no_mangle)]
unsafe extern "C" fn write(descriptor: c_int, data: *const c_void, size: usize) -> isize {
    let is_stderr = descriptor == 2 && size > 0;
    // A signal handler may write while this thread holds the lock.
    let line = LINE.get().filter(|_| is_stderr);
    if let Some(mut line) = line.and_then(|line| line.try_lock().ok()) {
        // SAFETY: the caller gives `size` bytes.
        let piece = unsafe { std::slice::from_raw_parts(data.cast::<u8>(), size) };
        if !line.is_empty() || piece.starts_with(b"BISECT: ") {
            line.extend(piece);
            if piece.ends_with(b"\n") {
                // SAFETY: the part is the line. The launcher sees any of it that is lost.
                unsafe { writev(descriptor, &Part(line.as_ptr().cast(), line.len()), 1) };
                line.clear();
            }
            return size.cast_signed();
        }
    }
    // SAFETY: the part is the caller's.
    unsafe { writev(descriptor, &Part(data, size), 1) }
}
