//! The LLVM plugin alone: a region, a real tool, and the records that it leaves.

mod clang;
mod commands;
mod counters;
mod gisel;
mod inlining;
mod lto;
mod marks;
mod rustc;

use std::{fs, ops::Deref};

use shmbisect_client::llvm::snapshots::{self, Snapshot};
use shmbisect_client::plan::{Decision, Plan, Rule};
use shmbisect_client::region::Region;
use shmbisect_client::{Entry, Kind, Record, env};

use crate::support::{Project, Ran};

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

fn plugin(tool: &str) -> String {
    let ran = Project::new().sh(&format!("shmbisect config --plugin {tool}"));
    ran.stdout.trim_end().to_owned()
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

/// A project with `a.c` in it, whose commands can be given a region.
struct Folder(Project);

impl Deref for Folder {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.0
    }
}

impl Folder {
    fn new() -> Self {
        let folder = Self(Project::new());
        folder.write("a.c", SOURCE);
        folder
    }

    #[track_caller]
    fn assert_same(&self, one: &str, other: &str) {
        self.sh(&format!("cmp {one} {other}"));
    }

    fn attempt(&self, plan: &Plan, line: &str) -> (Ran, Region) {
        let path = self.path("region");
        let region = Region::create(&path, 1, plan).unwrap();
        let output = self.command(line).env(env::REGION, path).output().unwrap();
        (output.into(), region)
    }

    /// The records of a command that must succeed under `plan`, sorted by name and stage.
    #[track_caller]
    fn records(&self, plan: &Plan, line: &str) -> Vec<Record> {
        let (ran, region) = self.attempt(plan, line);
        ran.exits(0);
        let mut records = region.records().unwrap();
        assert!(records.iter().all(|record| record.closed), "{line}");
        records.sort_by_key(|Record { module, .. }| {
            (module.name.clone(), module.stage.clone(), module.id)
        });
        records
    }

    #[track_caller]
    fn record(&self, plan: &Plan, line: &str) -> Record {
        let [record] = self.records(plan, line).try_into().unwrap();
        record
    }

    /// Runs a command twice: for its module's id, and for snapshots of that module in `shots/`.
    fn snapshots(&self, plan: &Plan, line: &str) -> Vec<Snapshot> {
        let id = self.record(plan, line).module.id;
        let variables = format!("SHMBISECT_SNAPSHOTS=shots SHMBISECT_SNAPSHOT_MODULE={id}");
        self.record(plan, &format!("{variables} {line}"));
        snapshots::load(&self.path("shots")).unwrap()
    }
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
