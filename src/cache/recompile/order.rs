//! Which variants a plan needs, that the store lacks and that saved bitcode can give.

use std::sync::Arc;

use shmbisect_client::ModuleInfo;
use shmbisect_client::plan::{Decision, ModulePlan, Plan};

use crate::cache::{Index, SavedBitcode, SavedModule, Variant};
use crate::model::Wanted;
use crate::model::{Fidelity, ModuleState};
use crate::{files, folder::Folder};

/// The variants of some commands under one plan.
pub struct Orders {
    pub plan: Arc<Plan>,
    pub fidelity: Fidelity,
    pub commands: Vec<u64>,
}

/// One variant to make.
pub struct Order {
    /// Equal for plans that ask the same of the command.
    pub key: u64,
    pub command: u64,
    pub plan: Arc<Plan>,
    pub all_off: bool,
    pub origin: SavedBitcode,
    /// Gives the outputs that no plan changes.
    pub base: Variant,
    /// The modules that some stored variant already has as the plan wants them, each with the hash
    /// of that variant's first output.
    pub reused: Vec<(ModuleState, u64)>,
    /// The others.
    pub modules: Vec<SavedModule>,
}

impl Orders {
    pub(super) fn missing(self, folder: &Folder) -> Vec<Order> {
        let encoded = self.plan.encode();
        let order = |&command| self.order(command, &Index::read(folder, command), &encoded);
        self.commands.iter().filter_map(order).collect()
    }

    fn order(&self, command: u64, index: &Index, encoded: &[u8]) -> Option<Order> {
        let plan_for = |module: &ModuleInfo| ModulePlan::decode(encoded, module);
        let wanted = |modules: &[ModuleState]| Wanted::under(encoded, modules, self.fidelity);
        let obeys = |module: &ModuleState| {
            plan_for(&module.info).is_ok_and(|plan| plan.digest() == module.plan)
        };
        let is_off = |module: &ModuleInfo| {
            plan_for(module).is_ok_and(|plan| plan.uniform() == Some(Decision::Skip))
        };
        let serves = |origin: &&SavedBitcode| {
            let mut later = origin.saved.iter().filter_map(|saved| saved.later.as_ref());
            origin.upstream.iter().all(obeys) && later.all(is_off)
        };
        // The stages sort in their order, and the later one leaves less to do.
        let origin = index.origins.values().rfind(serves)?;
        let base = index.variants.first()?;
        let Wanted { all_off, exact, .. } = wanted(&base.modules).ok()?;
        if exact || index.find(wanted).ok()?.is_some() {
            return None;
        }

        let (mut akin, hash) = (Vec::from_iter(&index.variants), origin.hash());
        akin.retain(|variant| variant.origin == Some(hash));
        let (mut reused, mut modules, mut plans) = (Vec::new(), Vec::new(), Vec::new());
        for saved in &origin.saved {
            let plan = plan_for(&saved.info).ok()?.digest();
            let is_it = |module: &ModuleState| (&module.info, module.plan) == (&saved.info, plan);
            match akin
                .iter()
                .find(|variant| variant.modules.iter().any(is_it))
            {
                Some(variant) => {
                    let states = variant
                        .modules
                        .iter()
                        .filter(|module| saved.stages().any(|info| *info == module.info));
                    reused.extend(states.map(|module| (module.clone(), variant.files[0].0)));
                }
                None => modules.push(saved.clone()),
            }
            plans.push((saved.hash, plan));
        }
        Some(Order {
            key: files::hash(&(command, plans)),
            command,
            plan: self.plan.clone(),
            all_off,
            origin: origin.clone(),
            base: base.clone(),
            reused,
            modules,
        })
    }
}
