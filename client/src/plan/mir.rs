//! Which plans reach rustc's MIR passes.
//!
//! To steer those, or only to list them, changes a crate's metadata, and then every crate that uses it
//! must be compiled again. So a plan reaches them only through a rule that asks for them by name.

use super::{Decision, Pattern, Plan, Rule};
use crate::ModuleInfo;

/// The stage of the module that stands for a crate's MIR passes.
pub const MIR: &str = "mir";

impl Plan {
    /// [`Plan::narrowed`] for a module of the stage [`MIR`]. It is the default plan only if no rule
    /// names the stage or the module's id.
    pub(super) fn narrowed_to_mir(&self, module: &ModuleInfo) -> Plan {
        let names_it = |rule: &&Rule| {
            let names_stage = rule.stage.as_ref().is_some_and(Pattern::is_exact);
            (names_stage || rule.module_id.is_some()) && rule.matches_module(module)
        };
        let own = Plan {
            default: self.default,
            rules: self.rules.iter().filter(names_it).cloned().collect(),
            ..Plan::default()
        };
        if own.rules.is_empty() {
            return Plan::default();
        }
        let mut plan = own.narrowed_by_rules(module);
        // A compile that lists its passes makes other bytes than an ordinary one, even if all run.
        if plan == Plan::default() {
            plan.rules.push(Rule {
                pass: Some(Pattern::glob("*")),
                ..Rule::all(Decision::Run)
            });
        }
        plan
    }
}

#[test]
fn only_a_rule_that_names_the_stage_or_the_module_reaches_it() {
    let module = ModuleInfo {
        id: crate::ModuleId(7),
        name: "parts".into(),
        stage: MIR.into(),
        ..ModuleInfo::default()
    };
    let narrowed = |default, decision, rule| {
        let plan = Plan {
            default,
            rules: vec![Rule::parse(decision, rule).unwrap()],
            ..Plan::default()
        };
        plan.narrowed(&module)
    };
    use Decision::{Run, Skip};
    for rule in [
        "pass=*",
        "module=parts",
        "stage=*",
        "stage=mir module=other",
    ] {
        assert_eq!(narrowed(Skip, Skip, rule), Plan::default(), "{rule}");
    }
    for rule in ["stage=mir", "id=0000000000000007"] {
        assert_eq!(narrowed(Run, Skip, rule), Plan::off(), "{rule}");
        let all = narrowed(Skip, Run, rule);
        assert!(all != Plan::default() && all.default == Run, "{rule}");
    }
}
