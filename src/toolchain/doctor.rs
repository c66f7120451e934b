//! `shmbisect doctor`: tries each compiler for real, and says how to mend what does not work.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Args;
use console::style;
use shmbisect_client::plan::{Decision, Plan, Rule};
use shmbisect_client::region::{Place, Region};
use shmbisect_client::{Kind, Record, env};
use tempfile::TempDir;

use super::{Plugin, cache, llvm, output, plugin_for, resolve, rustc, sibling, unattached};

const BASICS: &str = "passes and call sites";
const C: &str = "static int g(int x) { return x * x; } int f(int x) { return g(x) + g(x + 1); }";
const RUST: &str = "fn g(x: u8) -> u8 { x / 3 } #[no_mangle] pub fn f(x: u8) -> u8 { g(x) + 1 }";

/// The options of `shmbisect doctor`.
#[derive(Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct DoctorOptions {
    /// The compilers to try [default: each clang on PATH, and rustc]
    #[arg(value_name = "COMPILER")]
    compilers: Vec<PathBuf>,
}

impl DoctorOptions {
    /// Says what it finds as it goes. It is an error if no compiler can be searched.
    pub fn examine(&self, say: impl Fn(&str) -> Result<()>) -> Result<()> {
        let probe = Probe::new()?;
        let regions = probe
            .place
            .path()
            .ancestors()
            .nth(2)
            .unwrap_or(probe.place.path());
        say(&format!(
            "Plugins are kept in {}, and regions in {}.",
            cache::dir()?.display(),
            regions.display()
        ))?;

        let compilers = if self.compilers.is_empty() {
            on_path()
        } else {
            self.compilers.clone()
        };
        let mut usable = false;
        for compiler in compilers {
            say(&format!("\n{}", style(compiler.display()).bold()))?;
            let checks = if compiler.ends_with("rustc") {
                probe.rustc(&compiler)
            } else {
                probe.clang(&compiler)
            };
            usable |= checks.is_ok();
            for (feature, result) in checks.unwrap_or_else(|error| vec![(BASICS, Err(error))]) {
                let (mark, detail) = match result {
                    Ok(detail) => (style("yes").green(), detail),
                    Err(error) => (
                        style("no ").red(),
                        format!("{error:#}").replace('\n', "\n       "),
                    ),
                };
                say(&format!("  {mark}  {feature}: {detail}"))?;
            }
        }
        ensure!(
            usable,
            "no compiler can be searched. To get one: {}",
            llvm::INSTALL_LINE
        );
        Ok(())
    }
}

/// `clang`, `clang-N` and `rustc`, once for each real file.
fn on_path() -> Vec<PathBuf> {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let files = std::env::split_paths(&folders)
        .flat_map(std::fs::read_dir)
        .flatten()
        .flatten();
    let mut clangs: Vec<_> = files
        .map(|file| file.path())
        .filter(|path| is_clang(path))
        .collect();
    clangs.sort_by(|a, b| a.file_name().cmp(&b.file_name()));
    let mut seen = HashSet::new();
    // ccache's links are not compilers.
    clangs.retain(|path| resolve(path).is_ok_and(|real| is_clang(&real) && seen.insert(real)));
    clangs.extend(which::which("rustc"));
    clangs
}

fn is_clang(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name == "clang"
        || name
            .strip_prefix("clang-")
            .is_some_and(|n| n.parse::<u32>().is_ok())
}

/// A feature, and how it works or why it does not.
type Check = (&'static str, Result<String>);

struct Probe {
    folder: TempDir,
    place: Place,
}

impl Probe {
    fn new() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        fs_err::write(folder.path().join("probe.c"), C)?;
        fs_err::write(folder.path().join("probe.rs"), RUST)?;
        let place = Place::claim(&folder.path().to_string_lossy())?;
        Ok(Self { folder, place })
    }

    /// The first record that `command` leaves with a `kind` of action.
    fn record(&self, command: &mut Command, kind: Kind) -> Result<Record> {
        // This skips nothing, but like the plans of a search it has transformations counted.
        let mut plan = Plan::default();
        plan.rules.push(Rule::parse(Decision::Skip, "kind=custom")?);
        let region = Region::create(self.place.path(), 1, &plan)?;
        output(
            command
                .current_dir(&self.folder)
                .env(env::REGION, self.place.path()),
        )?;
        let mut records = region.records()?.into_iter();
        records
            .find(|record| record.passes.iter().any(|pass| pass.kind == kind))
            .context("the plugin was never called: this build of LLVM may be linked statically")
    }

    fn clang(&self, clang: &Path) -> Result<Vec<Check>> {
        let plugin = plugin_for(clang)?;
        let (real, major) = (resolve(clang)?, plugin.llvm);
        let command = |flags: &[&str]| {
            let mut command = unattached(&real);
            command.arg("probe.c").args(flags);
            command
        };
        let load = format!("-fpass-plugin={}", plugin.path.display());
        let record = self.record(&mut command(&["-c", "-O2", &load]), Kind::Codegen)?;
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
            self.record(&mut command(&flags), Kind::Codegen)?;
            Ok("with -fuse-ld=lld".to_owned())
        });
        let gisel = self.record(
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

        let mut checks = common_checks(&plugin, &record);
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

    fn rustc(&self, proxy: &Path) -> Result<Vec<Check>> {
        let found = rustc(proxy)?;
        let mut command = unattached(&found.program);
        command.args(["probe.rs", "-O", "--crate-type=lib", "--emit=obj"]);
        let record = self.record(command.env("LD_PRELOAD", &found.plugin.path), Kind::Codegen)?;
        Ok(common_checks(&found.plugin, &record))
    }
}

fn common_checks(plugin: &Plugin, record: &Record) -> Vec<Check> {
    let counted = record.entries.iter().any(|entry| entry.transformations > 0);
    let counters = counted.then(|| "in passes with a debug counter".to_owned());
    vec![
        (BASICS, Ok(format!("LLVM {}", plugin.llvm))),
        (
            "single transformations",
            counters.context("they take LLVM 22"),
        ),
    ]
}
