//! LLVMgold, through which GNU ld, gold and mold optimise at link time.
//!
//! It has no option for pass plugins. So the linker is given a library that holds no code, and only
//! depends on our plugin and then on LLVMgold. The linker finds LLVMgold's entry point through it,
//! and LLVMgold finds one function in our plugin before LLVM's own: see `client/llvm/gold.h`.
//! Unlike `LD_PRELOAD`, this also passes through a script that stands for the linker.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSymbol};

use crate::compilers::llvm;
use crate::files;
use crate::toolchain::{cache, output, unattached};

/// `lto::LTO::getMaxTasks`, the function that the plugin stands in for.
const HOOK: &str = "_ZNK4llvm3lto3LTO11getMaxTasksEv";

/// The place of the last word that names LLVMgold, and the path in it.
fn named_in(args: &[impl AsRef<OsStr>]) -> Option<(usize, &Path)> {
    args.iter().enumerate().rev().find_map(|(place, word)| {
        let word = word.as_ref().as_bytes();
        let joined = word.trim_prefix(b"-").trim_prefix(b"-");
        let path = joined.strip_prefix(b"plugin=").unwrap_or(word);
        let path = Path::new(OsStr::from_bytes(path));
        let name = path.file_name()?.as_bytes();
        (name.starts_with(b"LLVMgold") && name.ends_with(b".so")).then_some((place, path))
    })
}

/// Whether a link is given LLVMgold, as clang's driver does for `-flto`.
pub fn is_named(args: &[OsString]) -> bool {
    named_in(args).is_some()
}

/// The clang that was installed with a link's LLVMgold. It tells which LLVM that is.
pub fn clang(args: &[impl AsRef<OsStr>]) -> Option<PathBuf> {
    let gold = named_in(args)?.1.canonicalize().ok()?;
    Some(gold.ancestors().nth(2)?.join("bin/clang"))
}

/// The arguments of the same link with the plugin. Their response files must be expanded.
pub fn with_plugin(args: &[OsString]) -> Result<Vec<OsString>> {
    let (place, gold) = named_in(args).context("link with -flto")?;
    let clang = clang(args).with_context(|| format!("{} is missing", gold.display()))?;
    let loader = loader(&llvm::plugin_for(&clang)?.path, &gold.canonicalize()?)?;
    let word = args[place].as_bytes();
    let option = &word[..word.len() - gold.as_os_str().len()];
    let mut args = args.to_vec();
    args[place] = [OsStr::from_bytes(option), loader.as_os_str()].join("".as_ref());
    // The ThinLTO cache cannot see plans. The last option wins, and no folder means no cache.
    args.push("-plugin-opt=cache-dir=".into());
    Ok(args)
}

/// The library that depends on `plugin` and then on `gold`.
fn loader(plugin: &Path, gold: &Path) -> Result<PathBuf> {
    let key = (plugin, gold, files::hash(&files::stamp(gold)));
    cache::file("LLVMgold.so", key, |loader| {
        ensure!(
            imports_hook(gold)?,
            "{} has LLVM linked into it, so no plugin can be added: link with -fuse-ld=lld",
            gold.display()
        );
        let mut command = unattached("ld".as_ref());
        command
            .args(["-shared", "--no-as-needed", "-o"])
            .arg(loader);
        for library in [plugin, gold] {
            // A library that has a SONAME is asked for by that alone.
            command.arg(library).arg("-rpath");
            command.arg(library.with_file_name(""));
        }
        output(&mut command).map(drop)
    })
}

fn imports_hook(gold: &Path) -> Result<bool> {
    let bytes = object::ReadCache::new(std::fs::File::open(gold)?);
    let library = object::File::parse(&bytes)?;
    let mut symbols = library.dynamic_symbols();
    Ok(symbols.any(|symbol| symbol.is_undefined() && symbol.name() == Ok(HOOK)))
}

#[test]
fn llvmgold_is_found_in_each_spelling() {
    for (line, place) in [
        ("-plugin /a/LLVMgold.so x.o", Some(1)),
        ("--plugin=/a/LLVMgold.so", Some(0)),
        ("x.o -plugin=/a/LLVMgold.so", Some(1)),
        ("-plugin /a/liblto_plugin.so", None),
    ] {
        let words = Vec::from_iter(line.split(' '));
        let expected = place.map(|place| (place, Path::new("/a/LLVMgold.so")));
        assert_eq!(named_in(&words), expected, "{line}");
    }
}
