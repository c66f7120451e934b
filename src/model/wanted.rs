//! Whether the outputs that a job has made will do for a plan.

use anyhow::Result;
use shmbisect_client::ModuleInfo;
use shmbisect_client::plan::{Decision, ModulePlan};

use super::{Fidelity, ModuleState};

/// What a plan asks of the modules of a variant.
pub struct Wanted {
    /// Whether it is the plan that they obeyed.
    same: bool,
    /// Whether it runs every action.
    pub all_on: bool,
    /// Whether it skips every action.
    pub all_off: bool,
    /// Whether only the user's real command will do.
    pub exact: bool,
}

impl Wanted {
    /// Compares the modules with their parts of a plan.
    pub fn of(
        modules: &[ModuleState],
        fidelity: Fidelity,
        plan_for: impl Fn(&ModuleInfo) -> Result<ModulePlan>,
    ) -> Result<Self> {
        let (mut same, mut all_on, mut all_off) = (true, true, true);
        for module in modules {
            let plan = plan_for(&module.info)?;
            same &= plan.digest() == module.plan;
            all_on &= plan.uniform() == Some(Decision::Run);
            all_off &= plan.uniform() == Some(Decision::Skip);
        }
        // An all-on variant is what the user is left with, so it always comes from the real command.
        Ok(Self {
            same,
            all_on,
            all_off,
            exact: all_on
                || fidelity == Fidelity::Strict
                || (fidelity == Fidelity::Confirm && !all_off),
        })
    }

    /// The same, from the bytes of `Plan::encode`. Only each module's own rules are decoded.
    pub fn under(encoded: &[u8], modules: &[ModuleState], fidelity: Fidelity) -> Result<Self> {
        Self::of(modules, fidelity, |module| {
            Ok(ModulePlan::decode(encoded, module)?)
        })
    }

    /// Whether outputs that these modules went into will do, given how they were made.
    pub fn is_met(&self, exact: bool) -> bool {
        self.same && (exact || !self.exact)
    }
}
