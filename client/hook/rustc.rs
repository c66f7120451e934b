//! The library that is preloaded into a script or proxy that stands for rustc. It does nothing
//! until the real rustc starts, and then hands that command, as the script left it, to the launcher.
//!
//! `src/compilers/rustc/wrap.rs` is the other end. `build.rs` compiles this file alone, so it uses
//! nothing but `std`.

use std::os::unix::process::CommandExt;
use std::{env, process::Command};

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    let (Ok(program), Some(launcher)) = (env::current_exe(), env::var_os("SHMBISECT_RUSTC_HOOK"))
    else {
        return;
    };
    if !program.ends_with("rustc") || !program.with_file_name("../lib/rustlib").is_dir() {
        return;
    }
    let mut command = Command::new(launcher);
    command.args(env::args_os().skip(1));
    command.env("SHMBISECT_RUSTC", program);
    command.env_remove("SHMBISECT_RUSTC_HOOK");

    let preloaded = env::var("LD_PRELOAD").unwrap_or_default();
    let mut others = Vec::from_iter(preloaded.split([':', ' ']));
    others.retain(|library| !library.is_empty() && !library.ends_with("/libshmbisect-rustc.so"));
    match others.is_empty() {
        true => command.env_remove("LD_PRELOAD"),
        false => command.env("LD_PRELOAD", others.join(":")),
    };
    eprintln!("shmbisect: cannot attach rustc: {}", command.exec());
    std::process::exit(2);
}
