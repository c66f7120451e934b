//! The library that clang loads with `-fplugin=`, before it parses anything. It holds no policy.
//!
//! Starting clang costs as much as compiling a small file, so the hook does not start it again.
//! It forks: the parent becomes the launcher, and the child waits on a pipe as a *paused
//! compiler*. The launcher either kills it, or writes NUL-terminated words: the plugin to load,
//! then `NAME=VALUE` to set or `NAME` to unset. `src/compilers/clang/paused.rs` is the other end.
//!
//! `build.rs` compiles this file alone, so it uses nothing but `std`.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_uint, c_ulong, c_void};
use std::io::{self, Read};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::{ffi::OsStrExt, process::CommandExt};
use std::{env, process::Command};

/// Where clang's configuration file sends the list of included files.
const INCLUDES_FD: c_int = 251;

const F_DUPFD: c_int = 0;
const PR_SET_PDEATHSIG: c_int = 1;
const SIGTERM: c_ulong = 15;
const RTLD_LAZY: c_int = 1;
const MFD_CLOEXEC: c_uint = 1;

unsafe extern "C" {
    safe fn _exit(status: c_int) -> !;
    safe fn dlerror() -> *const c_char;
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn fcntl(descriptor: c_int, command: c_int, ...) -> c_int;
    fn dup2(from: c_int, to: c_int) -> c_int;
    fn fork() -> c_int;
    fn memfd_create(name: *const c_char, flags: c_uint) -> c_int;
    fn prctl(option: c_int, ...) -> c_int;
}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    if let Err(error) = hand_over() {
        eprintln!("shmbisect: cannot attach this compiler: {error}");
        _exit(2);
    }
}

fn hand_over() -> io::Result<()> {
    let launcher = env::var_os("SHMBISECT_LAUNCHER").ok_or_else(|| {
        io::Error::other("the build kept CCC_OVERRIDE_OPTIONS but dropped SHMBISECT_LAUNCHER")
    })?;
    // SAFETY: the name is a C string, and nothing else owns the new descriptor.
    let includes =
        unsafe { OwnedFd::from_raw_fd(check(memfd_create(c"includes".as_ptr(), MFD_CLOEXEC))?) };
    let includes = keep(&includes)?;
    let (mut orders, writer) = io::pipe()?;

    // SAFETY: clang has one thread until it has parsed its input.
    let child = check(unsafe { fork() })?;
    if child != 0 {
        let pipe = keep(&writer)?;
        return Err(Command::new(launcher)
            .arg(format!("{child},{pipe},{includes}"))
            .arg(env::current_exe()?)
            .args(env::args_os())
            .exec());
    }

    // SAFETY: this option takes one integer.
    check(unsafe { prctl(PR_SET_PDEATHSIG, SIGTERM) })?;
    drop(writer);
    // SAFETY: this may close a descriptor that the build opened, but only in the paused compiler.
    // That uses none but by its path, and is not resumed if its command names this one.
    check(unsafe { dup2(includes, INCLUDES_FD) })?;
    let mut words = Vec::new();
    orders.read_to_end(&mut words)?;
    obey(words.strip_suffix(&[0]).unwrap_or_else(|| _exit(2)))
}

fn obey(words: &[u8]) -> io::Result<()> {
    let mut words = words.split(|&byte| byte == 0);
    let plugin = CString::new(words.next().unwrap_or_default())?;
    for word in words {
        let mut parts = word.splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
        let name = parts.next().unwrap_or_default();
        // SAFETY: there is still one thread.
        unsafe {
            match parts.next() {
                Some(value) => env::set_var(name, value),
                None => env::remove_var(name),
            }
        }
    }
    // clang asks for the plugin by its bare SONAME later, and so gets the one loaded here.
    // SAFETY: the path is a C string, and after a failure so is dlerror's result.
    unsafe {
        if dlopen(plugin.as_ptr(), RTLD_LAZY).is_null() {
            return Err(io::Error::other(
                CStr::from_ptr(dlerror()).to_string_lossy(),
            ));
        }
    }
    Ok(())
}

/// Copies a descriptor to the first free number from [`INCLUDES_FD`] up, where it survives `exec`.
fn keep(descriptor: &impl AsRawFd) -> io::Result<c_int> {
    // SAFETY: this command takes one integer, and closes nothing.
    check(unsafe { fcntl(descriptor.as_raw_fd(), F_DUPFD, INCLUDES_FD) })
}

fn check(result: c_int) -> io::Result<c_int> {
    if result < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}
