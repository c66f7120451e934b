//! Which variants a plan needs, that the store lacks and that saved bitcode can give.

use std::sync::Arc;

use shmbisect_client::ModuleInfo;
use shmbisect_client::plan::{Decision, ModulePlan, Plan};
use tracing::debug;

use crate::cache::{Index, SavedBitcode, SavedModule, Variant};
use crate::model::Wanted;
use crate::model::{Fidelity, ModuleState};
use crate::{files, folder::Folder};

const DAMAGED_PLAN: &str = "the plan cannot be decoded";

/// The variants of some commands under one plan.
pub struct Orders {
    pub plan: Arc<Plan>,
    pub fidelity: Fidelity,
    pub commands: Vec<u64>,
}

/// One variant to make.
pub struct VariantOrder {
    /// Equal for plans that ask the same of the command.
    pub key: u64,
    pub command: u64,
    pub plan: Arc<Plan>,
    pub all_off: bool,
    pub bitcode: SavedBitcode,
    /// Gives the outputs that no plan changes.
    pub base: Variant,
    /// The modules of a real compile with everything on, if that started from the same bitcode.
    pub ordinary: Vec<ModuleState>,
    /// The modules that some stored variant already has as the plan wants them, each with the hash
    /// of that variant's first output.
    pub reused: Vec<(ModuleState, u64)>,
    /// The others.
    pub modules: Vec<SavedModule>,
}

impl Orders {
    /// The variants to make. Only for a plan that `is_needed` now are the reasons logged.
    pub(super) fn missing(self, folder: &Folder, is_needed: bool) -> Vec<VariantOrder> {
        let encoded = self.plan.encode();
        let order = |&command| {
            let index = Index::read(folder, command);
            let module = index
                .variants
                .iter()
                .flat_map(|variant| &variant.modules)
                .next();
            let name = module.map_or("a job", |module| &module.info.name);
            let order = self.order(command, &index, &encoded);
            match &order {
                _ if !is_needed => {}
                Ok(_) => debug!("{name} ({command:016x}) is recompiled from bitcode"),
                Err(why) => debug!("{name} ({command:016x}) is not recompiled: {why}"),
            }
            order.ok()
        };
        self.commands.iter().filter_map(order).collect()
    }

    /// The order for one command, or the reason why there is none.
    fn order<'i>(
        &self,
        command: u64,
        index: &'i Index,
        encoded: &[u8],
    ) -> Result<VariantOrder, &'i str> {
        let plan_for = |module: &ModuleInfo| ModulePlan::decode(encoded, module);
        let wanted = |modules: &[ModuleState]| Wanted::under(encoded, modules, self.fidelity);
        let obeys = |module: &ModuleState| {
            plan_for(&module.info).is_ok_and(|plan| plan.digest() == module.plan)
        };
        let is_off = |module: &ModuleInfo| {
            plan_for(module).is_ok_and(|plan| plan.uniform() == Some(Decision::Skip))
        };
        let serves = |bitcode: &&SavedBitcode| {
            let mut later = bitcode
                .saved
                .iter()
                .filter_map(|saved| saved.later.as_ref());
            bitcode.upstream.iter().all(obeys) && later.all(is_off)
        };
        let base = index
            .variants
            .first()
            .ok_or("the store has no outputs of it")?;
        let damaged = |_| DAMAGED_PLAN;
        let Wanted { all_off, exact, .. } = wanted(&base.modules).map_err(damaged)?;
        if index.find(wanted).map_err(damaged)?.is_some() {
            return Err("the store has this variant already");
        }
        if exact {
            return Err("only its real command will do for this trial");
        }
        if let Some(disagreement) = &index.disagreement {
            return Err(disagreement);
        }
        // A later stage leaves less to do.
        let bitcode = (index.origins.values().rfind(serves))
            .ok_or("no bitcode was saved that this plan can start from")?;

        let all_on = Plan::default().digest();
        let is_ordinary = |variant: &Variant| {
            variant.exact
                && (variant.modules.iter().chain(&bitcode.upstream))
                    .all(|it| it.plan == all_on && !it.is_outline)
        };
        let (mut siblings, hash) = (Vec::from_iter(&index.variants), bitcode.hash());
        siblings.retain(|variant| variant.origin == Some(hash));
        let (mut reused, mut modules, mut plans) = (Vec::new(), Vec::new(), Vec::new());
        for saved in &bitcode.saved {
            let plan = plan_for(&saved.info).map_err(|_| DAMAGED_PLAN)?.digest();
            let is_it = |module: &ModuleState| (&module.info, module.plan) == (&saved.info, plan);
            match siblings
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
        Ok(VariantOrder {
            key: files::hash(&(command, plans)),
            command,
            ordinary: (index.variants.iter())
                .find(|variant| is_ordinary(variant))
                .map_or_default(|variant| variant.modules.clone()),
            plan: self.plan.clone(),
            all_off,
            bitcode: bitcode.clone(),
            base: base.clone(),
            reused,
            modules,
        })
    }
}
