//! Does for shmbisect what `clang -c SOURCE -o OBJECT` does, and compiles nothing.
//!
//! clang needs tens of milliseconds just to start, which is too slow to search 10,000 jobs in a
//! benchmark. This loads the real hook, lists includes, and asks about as many actions as a
//! middling C file has. A source is a list of headers, and one that starts with `victim` has a bug.

use std::{env, ffi::CString, io::Write};

use anyhow::{Context, Result, bail, ensure};
use fs_err as fs;
use nix::libc::{RTLD_LAZY, dlopen};
use shmbisect_client::{Descriptor, Kind, Module};

const FUNCTIONS: usize = 20;
const PASSES: usize = 100;

fn main() -> Result<()> {
    let args: Vec<_> = env::args().skip(1).collect();
    if args == ["--version"] {
        println!("a stand-in for clang version 19.0.0");
        return Ok(());
    }
    let [_, source, _, object] = &args[..] else {
        bail!("usage: stand-in-clang -c SOURCE -o OBJECT");
    };
    // The log's length counts starts, including those that the launcher serves from its store.
    let mut log = fs::OpenOptions::new()
        .append(true)
        .open(env::var("STAND_IN_LOG")?)?;
    log.write_all(b".")?;

    let text = fs::read_to_string(source)?;
    if let Ok(edits) = env::var("CCC_OVERRIDE_OPTIONS") {
        attach(&edits, &text)?;
    }
    Ok(fs::write(object, optimise(source, &text))?)
}

/// Obeys the configuration file that `edits` name.
fn attach(edits: &str, source: &str) -> Result<()> {
    let config = edits.split(' ').find_map(|edit| edit.strip_prefix('^'));
    let config = fs::read_to_string(config.context("no configuration file")?)?;
    let options = shlex::split(&config).context("a bad configuration file")?;
    let find = |prefix| {
        let option = options.iter().find(|option| option.starts_with(prefix));
        option.with_context(|| format!("no {prefix} in the configuration file"))
    };

    let hook = CString::new(find("-fplugin=")?.trim_start_matches("-fplugin="))?;
    // SAFETY: the path is a C string, and the hook forks while there is only one thread.
    let loaded = unsafe { dlopen(hook.as_ptr(), RTLD_LAZY) };
    ensure!(!loaded.is_null(), "cannot load {hook:?}");

    let headers = source.lines().filter(|line| line.ends_with(".h"));
    let nodes = String::from_iter(headers.map(|header| format!("h [ label=\"{header}\"];\n")));
    Ok(fs::write(
        find("/proc/self/fd/")?,
        format!("digraph {{\n{nodes}}}\n"),
    )?)
}

/// The object names each action that changed something. One in four does, as in LLVM.
fn optimise(name: &str, source: &str) -> String {
    let module = Module::open(&Descriptor {
        name,
        stage: "compile",
        ..Descriptor::default()
    });
    let mut object = format!("{name}\n");
    for f in 0..FUNCTIONS {
        let victim = f == FUNCTIONS / 3 && source.starts_with("victim");
        let function = match victim {
            true => "victim".to_owned(),
            false => format!("function{f}"),
        };
        let unit = module.unit(&function, Some(&function));
        for p in 0..PASSES {
            let planted = victim && p == PASSES / 2;
            let pass = match planted {
                true => "planted".to_owned(),
                false => format!("pass{p}"),
            };
            let ticket = module.ask(module.pass(Kind::Ir, &pass, ""), unit);
            let changed = ticket.run && (planted || p % 4 == 0);
            module.finish(ticket, changed);
            if changed {
                object += &pass;
            }
        }
    }
    module.close();
    object
}
