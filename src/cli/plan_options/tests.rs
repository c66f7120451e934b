use std::sync::Arc;

use clap::Parser;

use super::*;
use crate::cli::list::tests::record;
use crate::unmatched::check;

#[derive(Parser)]
struct Cli {
    #[command(flatten)]
    options: PlanOptions,
}

fn options(line: &str) -> Result<PlanOptions, clap::Error> {
    let words = shlex::split(&format!("exec {line}")).unwrap();
    Cli::try_parse_from(words).map(|cli| cli.options)
}

fn plan(line: &str) -> Plan {
    options(line).unwrap().plan().unwrap()
}

fn complaint(line: &str) -> String {
    let records = [
        record(
            "src/parse.c",
            &["gvn parse", "instcombine parse", "instcombine parse"],
        ),
        record(
            "src/lex.cpp",
            &["loop-rotate _ZN3lex4nextEi", "ipsccp [module]"],
        ),
    ];
    let checked = check(&plan(line), &records.map(Arc::new));
    checked
        .err()
        .map(|error| error.to_string())
        .unwrap_or_default()
}

#[test]
fn rules_keep_the_order_they_were_typed_in() {
    let plan =
        plan("--skip '*' --keep function=f,pass=g* --skip gvn,2 --keep 'Machine code sinking'");
    let rules: Vec<_> = plan.rules.iter().map(Rule::to_string).collect();
    let expected = [
        "skip",
        "run function=f pass=g*",
        "skip pass=gvn instance=2",
        "run pass=\"Machine code sinking\"",
    ];
    assert_eq!(rules, expected);
}

#[test]
fn no_options_mean_everything_runs() {
    assert_eq!(plan(""), Plan::default());
}

#[test]
fn options_add_to_a_saved_plan() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a.plan").display().to_string();
    plan(&format!(
        "--skip gvn --start-after sroa --stop-after dse --save-plan {file}"
    ));
    assert_eq!(
        plan(&format!(
            "--stop-before licm,0 --keep function=f --plan {file}"
        )),
        plan("--skip gvn --keep function=f --start-after sroa,1 --stop-before licm,1")
    );
}

#[test]
fn malformed_options_are_usage_errors() {
    for (line, cause) in [
        ("--start-before a --start-after b", "cannot be used with"),
        ("--stop-before a --stop-after b", "cannot be used with"),
        ("--stop-after gvn,two", "expected a number"),
        ("--skip ''", "the pass is missing"),
        ("--skip file=a.c", "unknown field `file`"),
        ("--skip 'function=f(int, int)'", "put quotes around"),
    ] {
        let error = options(line).unwrap_err().to_string();
        assert!(error.contains(cause), "{line}: {error}");
    }
}

#[test]
fn what_matches_is_accepted() {
    for line in [
        "--skip '*' --keep 'module=*/parse.c function=par* pass=instcombine instance=2-'",
        "--stop-after GVNPass",
    ] {
        assert_eq!(complaint(line), "");
    }
}

#[test]
fn what_matches_nothing_is_explained() {
    for (line, cause) in [
        ("--skip gnv", "no pass matches gnv; did you mean gvn?"),
        ("--stop-after LoopRotate", "did you mean loop-rotate"),
        ("--skip module=parse.c", "did you mean src/parse.c?"),
        (
            "--skip function=lex::next",
            "did you mean _ZN3lex4nextEi (lex::next(int))?",
        ),
        ("--skip function=zzz", "`shmbisect list` shows"),
        ("--start-after instcombine,3", "at most 2 times"),
        (
            "--skip 'function=parse pass=ipsccp'",
            "no action has them all",
        ),
        ("--skip id=00000000000000ff", "no module of this build"),
    ] {
        let error = complaint(line);
        assert!(error.contains(cause), "{line}: {error}");
    }
}
