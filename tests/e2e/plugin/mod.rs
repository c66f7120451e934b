//! The LLVM plugin alone: a region, a real tool, and the records that it leaves.

mod clang;
mod counters;
mod gisel;
mod lto;
mod marks;
mod rustc;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::Once;

use shmbisect::toolchain;
use shmbisect_client::plan::{Decision, Plan, Rule};
use shmbisect_client::region::Region;
use shmbisect_client::{Entry, Kind, Record, env};

const VERSIONS: [u32; 3] = [16, 19, 22];

/// Has loops, a call worth inlining, and a call that must be inlined.
const SOURCE: &str = "
static inline __attribute__((always_inline)) int forced(int x) { return x ^ 5; }
static int square(int x) { return x * x; }
int plain(int x) { return forced(x) + square(x + 1) + square(x + 2); }
int sum(int *a, int n) {
  int s = 0;
  for (int i = 0; i < n; i++) s += a[3 * i] * 4 / 2;
  return s;
}
int main(int argc, char **argv) { int a[] = {1, 2, 3, 4}; return sum(a, argc) + plain(argc) - 19; }
";

fn share_cache() {
    static CACHE: Once = Once::new();
    CACHE.call_once(|| {
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache");
        // SAFETY: these tests read the environment only through `std`, which locks it.
        unsafe { std::env::set_var("XDG_CACHE_HOME", cache) };
    });
}

fn plugin(tool: &str) -> String {
    share_cache();
    let plugin = toolchain::plugin_for(Path::new(tool)).unwrap();
    plugin.path.display().to_string()
}

/// A plan that skips what each of `rules` matches.
fn skipping(rules: &[&str]) -> Plan {
    let rule = |fields: &&str| Rule::parse(Decision::Skip, fields).unwrap();
    Plan {
        rules: rules.iter().map(rule).collect(),
        ..Plan::default()
    }
}

/// The entries of one kind and pass, each with its unit's name.
fn entries<'a>(record: &'a Record, kind: Kind, pass: &str) -> Vec<(&'a str, &'a Entry)> {
    let all = record.entries.iter();
    all.filter(|entry| record.pass(entry).kind == kind && record.pass(entry).name == pass)
        .map(|entry| (&*record.unit(entry).name, entry))
        .collect()
}

/// A temporary folder with `a.c` in it, where commands run.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("a.c", SOURCE);
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn assert_same(&self, one: &str, other: &str) {
        assert!(
            self.read(one) == self.read(other),
            "{one} and {other} differ"
        );
    }

    /// A shell command line.
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", line]).current_dir(self.0.path());
        command
    }

    /// Runs a command that must succeed, and gives what it wrote to stderr.
    fn run(&self, line: &str) -> String {
        succeeded(line, self.command(line).output().unwrap())
    }

    fn attempt(&self, plan: &Plan, line: &str) -> (Output, Region) {
        let path = self.path("region");
        let region = Region::create(&path, 1, plan).unwrap();
        let output = self.command(line).env(env::REGION, path).output().unwrap();
        (output, region)
    }

    /// The records of a command that must succeed under `plan`, sorted by name and stage.
    fn records(&self, plan: &Plan, line: &str) -> Vec<Record> {
        let (output, region) = self.attempt(plan, line);
        succeeded(line, output);
        let mut records = region.records().unwrap();
        assert!(records.iter().all(|record| record.closed), "{line}");
        records.sort_by_key(|Record { module, .. }| {
            (module.name.clone(), module.stage.clone(), module.id)
        });
        records
    }

    fn record(&self, plan: &Plan, line: &str) -> Record {
        let [record] = self.records(plan, line).try_into().unwrap();
        record
    }
}

fn succeeded(line: &str, output: Output) -> String {
    let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(
        output.status.success(),
        "{line}: {}\n{stderr}",
        output.status
    );
    stderr
}

/// The start of a command line for clang with the plugin.
fn clang(version: u32) -> String {
    let clang = format!("clang-{version}");
    format!("{clang} -fpass-plugin='{}'", plugin(&clang))
}

/// The start of a command line for `opt` or `llc` with the plugin.
fn stock(tool: &str, version: u32) -> String {
    let tool = format!("{tool}-{version}");
    format!("{tool} -load-pass-plugin='{}'", plugin(&tool))
}

fn case(name: &str) -> String {
    format!("'{}/tests/cases/{name}/case.c'", env!("CARGO_MANIFEST_DIR"))
}
