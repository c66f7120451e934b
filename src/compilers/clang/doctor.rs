//! Tries a clang's features.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use shmbisect_client::Kind;

use super::steering::{Steering, checked_plugin};
use super::{Clang, script};
use crate::attach::{Environment, Hooks};
use crate::compilers::Compiler;
use crate::compilers::linker::gold;
use crate::compilers::llvm::{self, plugin_for};
use crate::compilers::other::{self, CompilerWords};
use crate::model::{Control, Fallback};
use crate::toolchain::{
    FeatureCheck, SAMPLE, SampleRunner, abilities, resolve, sibling, unattached,
};

/// `named` is a program, or several words such as `zig cc`.
pub fn examine(named: &Path, runner: &SampleRunner) -> Result<Vec<FeatureCheck>> {
    let compiler = CompilerWords::named(named)?;
    let clang = script(&compiler.program()?, &compiler.words()[1..])?;
    let mut attached = unattached(&compiler.program()?);
    let mut environment = Environment::default();
    Clang.attach(&Hooks::create()?, &mut environment)?;
    environment.apply(&mut attached);
    if !other::is_hooked(&compiler, attached)? {
        let usage = format!(
            "put `shmbisect launch` before `{}` in your build",
            compiler.name()
        );
        let mut checks = without_plugin(&clang, other::fallback(&compiler)?);
        checks.insert(1, ("attaching with no edit", Err(anyhow!(usage))));
        return Ok(checks);
    }
    match Steering::of(&resolve(&clang)?)? {
        Steering::Plugin(_) => with_plugin(&clang, runner),
        Steering::Flags(fallback) => Ok(without_plugin(&clang, fallback)),
    }
}

fn without_plugin(compiler: &Path, fallback: Fallback) -> Vec<FeatureCheck> {
    let how = abilities(fallback.control);
    let found = match (fallback.control, llvm::version(compiler)) {
        (Control::Level, _) => ("files", Ok(how.into())),
        (_, Ok(major)) => ("passes", Ok(format!("LLVM {major}, {how}"))),
        (_, Err(_)) => ("passes", Ok(how.into())),
    };
    vec![found, ("the plugin", Err(anyhow!(fallback.reason)))]
}

fn with_plugin(clang: &Path, runner: &SampleRunner) -> Result<Vec<FeatureCheck>> {
    let plugin = checked_plugin(clang)?;
    let (real, major) = (resolve(clang)?, plugin.major);
    let source = runner.source("sample.c", SAMPLE)?;
    let command = |flags: &[&str]| {
        let mut command = unattached(&real);
        command.arg(&source).args(flags);
        command
    };
    let load = format!("-fpass-plugin={}", plugin.path.display());
    let mut checks = llvm::examine(&plugin, runner, &mut command(&["-c", "-O2", &load]))?;
    let tool = |name, package| {
        sibling(clang, name).with_context(|| {
            format!("there is no {name} beside it: sudo apt install {package}-{major}")
        })
    };

    let lto = tool("ld.lld", "lld").and_then(|lld| {
        let load = format!("--load-pass-plugin={}", plugin_for(&lld)?.path.display());
        let flags = [
            "-O2",
            "-flto=thin",
            "-fuse-ld=lld",
            "-shared",
            "-nostdlib",
            "-Xlinker",
            &load,
        ];
        runner.record(&mut command(&flags), Kind::Codegen)?;
        Ok("lld")
    });
    let gold = real.with_file_name("../lib/LLVMgold.so");
    let by_gold =
        gold::with_plugin(&["-plugin".into(), gold.into()]).map(|_| "GNU ld, gold and mold");
    let lto = match (lto, by_gold) {
        (Ok(lld), Ok(others)) => Ok(format!("with {lld}, {others}")),
        (Ok(one), Err(error)) | (Err(error), Ok(one)) => Ok(format!("only with {one}: {error:#}")),
        (Err(error), Err(_)) => Err(error),
    };
    let gisel = runner.record(
        &mut command(&["-c", "--target=aarch64-linux-gnu", &load]),
        Kind::Gisel,
    );
    let gisel = gisel.map(|record| {
        let mut selections = record
            .entries
            .iter()
            .filter(|e| record.pass(e).kind == Kind::Gisel);
        let by_function = selections.any(|entry| record.unit(entry).function.is_some());
        if by_function {
            "for each function"
        } else {
            "for whole modules (for each function from LLVM 22)"
        }
        .to_owned()
    });
    let reproducers = tool("opt", "llvm").and(tool("llc", "llvm"));

    checks.extend([
        ("LTO", lto),
        ("GlobalISel", gisel),
        (
            "reproducers",
            reproducers.map(|_| "for opt and llc".to_owned()),
        ),
    ]);
    Ok(checks)
}
