//! Makes a crate's MIR passes obey a plan, with two of rustc's unstable options.
//!
//! `-Zmir-opt-bisect-limit` runs the first so many passes and logs them all, and `-Zmir-enable-passes`
//! turns a pass off in the whole crate. So a plan must be a prefix, or skip whole passes. Each line of
//! the log is put to the region as it comes, and the compile counts only if the plan agrees with all.

mod dumps;
pub mod log;

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context, Result, bail};
use shmbisect_client::plan::{Decision, Plan, Rule};
use shmbisect_client::{Kind, Module};

pub use dumps::Dumps;

use crate::compilers::llvm::opt_bisect;
use crate::model::CannotObey;

/// Lets stable rustc take `-Z` options.
pub const BOOTSTRAP: (&str, &str) = ("RUSTC_BOOTSTRAP", "1");

/// What rustc's options can say of a plan.
#[derive(Debug, PartialEq)]
pub struct MirOptions {
    limit: u32,
    disabled: Vec<String>,
}

impl MirOptions {
    /// `plan` is the module's own part.
    pub fn of(plan: &Plan) -> Result<Self, CannotObey> {
        if let Some(limit) = opt_bisect::listed(plan) {
            let disabled = Vec::new();
            return Ok(Self { limit, disabled });
        }
        let whole_pass = |rule: &Rule| {
            let pass = rule.pass.clone().filter(|pass| pass.is_exact())?;
            let bare = Rule {
                pass: Some(pass.clone()),
                ..Rule::all(Decision::Skip)
            };
            (*rule == bare).then(|| pass.text().to_owned())
        };
        // Rules that run passes need no option. `follow` checks that none of them overrides a skip.
        let skips = plan.rules.iter().filter(|it| it.decision == Decision::Skip);
        match skips.map(whole_pass).collect() {
            Some(disabled) if plan.default == Decision::Run => Ok(Self {
                limit: u32::MAX,
                disabled,
            }),
            _ => Err(refusal()),
        }
    }

    fn flags(&self) -> impl Iterator<Item = String> {
        let disabled = self.disabled.iter();
        let disabled = disabled.map(|pass| format!("-Zmir-enable-passes=-{pass}"));
        disabled.chain([format!("-Zmir-opt-bisect-limit={}", self.limit)])
    }

    /// Runs rustc's `command`, and records its MIR passes in `module`. Of its other lines, those that
    /// are `wanted` are passed on. After an error the caller must remove the outputs.
    pub fn obey(
        &self,
        mut command: Command,
        module: Module,
        wanted: impl Fn(&[u8]) -> bool,
    ) -> Result<ExitStatus> {
        command.args(self.flags()).env(BOOTSTRAP.0, BOOTSTRAP.1);
        let mut child = (command.stderr(Stdio::piped()).spawn())
            .with_context(|| format!("cannot run {}", command.get_program().display()))?;
        let mut printed = BufReader::new(child.stderr.take().expect("it is piped"));
        let others = self.follow(&mut printed, &module, wanted);
        // Even after an error it is left to finish, since a kill would leave its temporary files.
        std::io::copy(&mut printed, &mut std::io::sink())?;
        let (status, others) = (child.wait()?, others?);
        // Only now, since Cargo starts other crates as soon as it hears that the metadata is written.
        std::io::stderr().write_all(&others)?;
        if status.success() {
            module.close();
        }
        Ok(status)
    }

    /// Checks and records the log, and gives the other lines.
    fn follow(
        &self,
        printed: impl BufRead,
        module: &Module,
        wanted: impl Fn(&[u8]) -> bool,
    ) -> Result<Vec<u8>> {
        let (mut others, mut units) = (Vec::new(), std::collections::HashSet::new());
        for line in printed.split(b'\n') {
            let line = line?;
            let text = String::from_utf8_lossy(&line);
            let Some(logged) = log::parse(&text) else {
                if let Some(pass) = self.disabled.iter().find(|it| log::is_unknown(&text, it)) {
                    bail!("this rustc has no MIR pass {pass}");
                }
                if wanted(&line) {
                    others.extend(line.iter().chain(
                        b"
",
                    ));
                }
                continue;
            };
            let unit = module.unit(&logged.function, Some(&logged.function));
            let runs = |pass| module.ask(module.pass(Kind::Ir, pass, ""), unit).run;
            // rustc does not log a pass that is turned off by name.
            let undone = units.insert(unit) && self.disabled.iter().any(|pass| runs(pass));
            if undone || runs(logged.pass) != logged.ran {
                bail!(refusal());
            }
        }
        Ok(others)
    }
}

fn refusal() -> CannotObey {
    CannotObey(
        "this plan cannot be built: rustc can skip a MIR pass in a whole crate, as in \
         `stage=mir pass=GVN`, or stop at one and skip all the rest"
            .into(),
    )
}

#[test]
fn a_plan_is_a_prefix_or_skips_whole_passes() {
    let flags = |default, rules: &[(Decision, &str)]| {
        let rules = rules
            .iter()
            .map(|(it, rule)| Rule::parse(*it, rule).unwrap());
        let plan = Plan {
            default,
            rules: rules.collect(),
            ..Plan::default()
        };
        Some(Vec::from_iter(MirOptions::of(&plan).ok()?.flags()).join(" "))
    };
    use Decision::{Run, Skip};
    let prefix = [(Run, "unit=a::f pass=GVN instance=1")];
    assert_eq!(flags(Skip, &[]).unwrap(), "-Zmir-opt-bisect-limit=0");
    assert_eq!(flags(Skip, &prefix).unwrap(), "-Zmir-opt-bisect-limit=1");
    assert_eq!(
        flags(Run, &[(Skip, "pass=GVN")]).unwrap(),
        "-Zmir-enable-passes=-GVN -Zmir-opt-bisect-limit=4294967295"
    );
    assert_eq!(flags(Run, &[(Skip, "pass=GVN function=a::f")]), None);
    assert_eq!(flags(Run, &[(Skip, "pass=Simplify*")]), None);
    assert_eq!(flags(Skip, &[(Run, "pass=GVN")]), None);
}
