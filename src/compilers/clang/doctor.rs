//! Finds each clang, and tries its features.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use shmbisect_client::Kind;

use super::Clang;
use crate::compilers::Compiler;
use crate::compilers::llvm::{self, plugin_for};
use crate::toolchain::{Check, Probe, SAMPLE, resolve, sibling, unattached};

/// `clang` and `clang-N`, once for each real file.
pub fn installed() -> Vec<PathBuf> {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let files = std::env::split_paths(&folders)
        .flat_map(std::fs::read_dir)
        .flatten()
        .flatten();
    let mut clangs: Vec<_> = files
        .map(|file| file.path())
        .filter(|path| Clang.recognises(path))
        .collect();
    clangs.sort_by(|a, b| a.file_name().cmp(&b.file_name()));
    let mut seen = HashSet::new();
    // ccache's links are not compilers.
    clangs.retain(|path| {
        resolve(path).is_ok_and(|real| Clang.recognises(&real) && seen.insert(real))
    });
    clangs
}

pub fn examine(clang: &Path, probe: &Probe) -> Result<Vec<Check>> {
    let plugin = plugin_for(clang)?;
    let (real, major) = (resolve(clang)?, plugin.major);
    let source = probe.source("probe.c", SAMPLE)?;
    let command = |flags: &[&str]| {
        let mut command = unattached(&real);
        command.arg(&source).args(flags);
        command
    };
    let load = format!("-fpass-plugin={}", plugin.path.display());
    let mut checks = llvm::examine(&plugin, probe, &mut command(&["-c", "-O2", &load]))?;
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
        probe.record(&mut command(&flags), Kind::Codegen)?;
        Ok("with -fuse-ld=lld".to_owned())
    });
    let gisel = probe.record(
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
