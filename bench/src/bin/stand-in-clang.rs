//! Does for shmbisect what `clang -c SOURCE -o OBJECT` does, and compiles nothing.
//!
//! clang needs tens of milliseconds just to start, which is too slow to search 10,000 jobs in a
//! benchmark. This loads the real hook, lists includes, and asks about as many actions as a
//! middling C file has. A source is a list of headers, and one that starts with `victim` has a bug.
//! Its bitcode is the job's id, the source's name and the source.

use std::{env, ffi::CString, io::Write, path::Path};

use anyhow::{Context, Result, bail, ensure};
use fs_err as fs;
use nix::libc::{RTLD_LAZY, dlopen};
use shmbisect_client::llvm::{COMPILE, env::SAVE_BITCODE, recompile};
use shmbisect_client::{Client, Descriptor, Kind, Module, env::REGION, region::Region};

const FUNCTIONS: usize = 20;
const PASSES: usize = 100;

fn main() -> Result<()> {
    let args: Vec<_> = env::args().skip(1).collect();
    if args == ["--version"] {
        println!("a stand-in for clang version 19.0.0");
        return Ok(());
    }
    if let [ask, _, source, _, object] = &args[..]
        && ask == "-###"
    {
        let step = [
            "clang",
            "-cc1",
            "-emit-obj",
            "-o",
            object,
            "-x",
            "c",
            source,
        ];
        eprintln!(
            "{}",
            String::from_iter(step.map(|word| format!(" {word:?}")))
        );
        return Ok(());
    }
    if let [_, only_text, .., source, _, output] = &args[..]
        && only_text == "-S"
    {
        return compile_sample(source, output);
    }
    // The log's length counts starts, including those that the launcher serves from its store.
    let mut log = fs::OpenOptions::new()
        .append(true)
        .open(env::var("STAND_IN_LOG")?)?;
    log.write_all(b".")?;

    if args.iter().any(|arg| arg == "ir") {
        let mut inputs = args.iter().filter(|arg| arg.ends_with(".saved"));
        return inputs.try_for_each(|input| compile_bitcode(input.as_ref()));
    }
    let [_, source, _, object] = &args[..] else {
        bail!("usage: stand-in-clang -c SOURCE -o OBJECT");
    };
    let text = fs::read_to_string(source)?;
    if let Ok(edits) = env::var("CCC_OVERRIDE_OPTIONS") {
        attach(&edits, &text)?;
    }
    let module = Module::open(&descriptor(source));
    if let (Some(info), Ok(path)) = (module.info(), env::var(SAVE_BITCODE)) {
        let path = path.replace(recompile::ID, &info.id.to_string());
        fs::write(path, format!("{} {source} {text}", info.job))?;
    }
    Ok(fs::write(object, optimise(module, source, &text))?)
}

/// shmbisect tries the plugin on a sample before it uses it.
fn compile_sample(source: &str, output: &str) -> Result<()> {
    let module = Module::open(&descriptor(source));
    let [promoted, _] = [Kind::Ir, Kind::Codegen].map(|kind| {
        module
            .ask(module.pass(kind, "pass", ""), module.unit("f", Some("f")))
            .run
    });
    module.close();
    Ok(fs::write(output, if promoted { "" } else { " alloca " })?)
}

fn compile_bitcode(input: &Path) -> Result<()> {
    let bitcode = fs::read_to_string(input)?;
    let [job, name, text] = bitcode.splitn(3, ' ').collect::<Vec<_>>()[..] else {
        bail!("{} is not bitcode", input.display());
    };
    let client = Client::new(&Region::open(env::var(REGION)?)?, job.parse()?);
    let object = optimise(client.open(&descriptor(name))?, name, text);
    Ok(fs::write(input.with_extension("o"), object)?)
}

fn descriptor(name: &str) -> Descriptor<'_> {
    Descriptor {
        name,
        stage: COMPILE,
        ..Descriptor::default()
    }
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
fn optimise(module: Module, name: &str, source: &str) -> String {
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
