//! One run of a compiler on saved modules, from its folder of inputs to the store.

use std::collections::BTreeMap;
use std::os::unix::{fs::symlink, process::CommandExt};
use std::path::Path;
use std::process::Stdio;

use anyhow::{Result, ensure};
use nix::unistd::Pid;
use shmbisect_client::llvm::{env::RECOMPILE, recompile::Slot};
use shmbisect_client::{
    env::{REGION, TAG},
    plan::{ModulePlan, Plan},
    region::Region,
};
use tempfile::TempPath;
use tracing::debug;

use super::VariantOrder;
use crate::cache::{CacheEntry, ReplayCommand, SavedModule, Variant, agreement};
use crate::model::ModuleState;
use crate::{compilers, files, folder::Folder};

/// How much bitcode one compiler is given. It takes longer to start than to compile less than the
/// least, and it frees nothing until it ends.
const LEAST_BYTES: u64 = 128 << 10;
const MOST_BYTES: u64 = 4 << 20;

/// Keeps its command line well within the kernel's limit.
const MOST_ORDERS: usize = 128;

/// Orders that share a replay command. There are several only if all are wholly off: an optimiser's
/// choices may depend on what its process did before.
pub struct Batch(Vec<VariantOrder>);

impl Batch {
    /// Groups orders into batches, so that all cores finish together.
    pub fn pack(orders: Vec<VariantOrder>, cores: usize) -> Vec<Self> {
        let bytes =
            |order: &VariantOrder| order.modules.iter().map(|saved| saved.bytes).sum::<u64>();
        let share = orders.iter().map(bytes).sum::<u64>() / cores as u64;
        let (mut batches, mut open) = (Vec::new(), BTreeMap::<_, (u64, Vec<_>)>::new());
        for order in orders {
            let shares = order
                .bitcode
                .compiler()
                .is_ok_and(|it| it.takes_several_jobs());
            if !order.all_off || !shares {
                batches.push(Self(vec![order]));
                continue;
            }
            let (size, batch) = open.entry(order.bitcode.replay).or_default();
            *size += bytes(&order);
            batch.push(order);
            if *size >= share.clamp(LEAST_BYTES, MOST_BYTES) || batch.len() == MOST_ORDERS {
                batches.push(Self(std::mem::take(batch)));
                *size = 0;
            }
        }
        batches.extend(open.into_values().map(|(_, batch)| Self(batch)));
        batches.retain(|batch| !batch.0.is_empty());
        batches
    }

    pub fn keys(&self) -> impl Iterator<Item = u64> {
        self.0.iter().map(|order| order.key)
    }

    /// How many of its jobs need more than the objects that the store has.
    pub fn compiles(&self) -> u64 {
        (self.0.iter())
            .map(|order| u64::from(!order.modules.is_empty()))
            .sum()
    }

    pub fn is_all_off(&self) -> bool {
        self.0[0].all_off
    }

    /// rustc gives each module a thread.
    pub fn threads(&self) -> usize {
        self.0[0].modules.len().max(1)
    }

    /// Says why the build must do these jobs itself.
    pub fn log_failure(&self, error: &anyhow::Error) {
        let (name, others) = (&self.0[0].bitcode.saved[0].info.name, self.0.len() - 1);
        debug!("cannot recompile {name} and {others} more: {error:#}");
    }

    /// Compiles in the process group of `leader`, and stores the variants.
    pub fn make(
        &self,
        folder: &Folder,
        region: &Path,
        tag_request: &str,
        number: u64,
        leader: Pid,
    ) -> Result<()> {
        let first = &self.0[0];
        let (replay, compiler) = (
            ReplayCommand::load(region, first.bitcode.replay)?,
            first.bitcode.compiler()?,
        );
        let path = TempPath::try_from_path(region.with_file_name(format!("batch-{number}")))?;
        let off = Plan::off();
        let region = Region::create(
            &path,
            number,
            if first.all_off { &off } else { &first.plan },
        )?;
        let scratch = tempfile::tempdir_in(folder.work())?;
        let scratch = scratch.path();

        let slots = self.fill(folder, scratch)?;
        let mut objects = Vec::new();
        if !slots.is_empty() {
            let mut command = replay.command();
            compiler.add_inputs(&mut command, scratch, &slots, first)?;
            let ended = command
                .env(REGION, &path)
                .env(TAG, tag_request)
                .env(RECOMPILE, scratch)
                .process_group(leader.as_raw())
                .stdin(Stdio::null())
                .output()?;
            let complaint = String::from_utf8_lossy(&ended.stderr);
            ensure!(ended.status.success(), "{}\n{complaint}", ended.status);
            objects = compiler.objects(scratch, &slots)?;
        }

        let mut objects = objects.into_iter();
        for order in &self.0 {
            let objects: Vec<_> = objects.by_ref().take(order.modules.len()).collect();
            store(order, objects, &region, folder)?;
        }
        Ok(())
    }

    /// Gives each module to compile a slot, in order.
    fn fill(&self, folder: &Folder, scratch: &Path) -> Result<Vec<Slot>> {
        let mut slots = Vec::new();
        for order in &self.0 {
            for saved in &order.modules {
                let bitcode = CacheEntry::bitcode(folder, order.command, saved.info.id);
                ensure!(
                    files::hash_file(&bitcode) == Some(saved.hash),
                    "its bitcode is lost or damaged"
                );
                let slot = Slot::new(scratch, slots.len());
                symlink(bitcode, slot.bitcode())?;
                saved.stages().try_for_each(|module| slot.label(module))?;
                slots.push(slot);
            }
        }
        Ok(slots)
    }
}

/// How newly compiled modules differ from the ordinary compile, before the first action that they skip.
fn disagreement(
    order: &VariantOrder,
    modules: &[ModuleState],
    folder: &Folder,
) -> Result<Option<String>> {
    // With everything off, the plans diverge at the first action.
    if order.all_off {
        return Ok(None);
    }
    for saved in &order.modules {
        // These change the IR with no action skipped, so no record shows where the plans diverge.
        let plan = ModulePlan::new(&order.plan, &saved.info);
        if plan.splits_actions() || plan.inlining().is_some() {
            continue;
        }
        let is_it = |module: &&ModuleState| module.info == saved.info;
        if let Some(ours) = modules.iter().find(is_it)
            && let Some(real) = order.ordinary.iter().find(is_it)
            && let Some(how) = agreement::disagreement(folder, ours, real)?
        {
            return Ok(Some(how));
        }
    }
    Ok(None)
}

/// Makes a variant of an order's new objects, and of what it reuses.
fn store(
    order: &VariantOrder,
    objects: Vec<Vec<u8>>,
    region: &Region,
    folder: &Folder,
) -> Result<()> {
    let job = order.bitcode.saved[0].info.job;
    let records = compilers::of(order.bitcode.tool).join_parts(region.records_of(job)?);
    ensure!(
        records.len() == order.modules.iter().flat_map(SavedModule::stages).count()
            && objects.len() == order.modules.len(),
        "the compiler missed a module"
    );
    let mut modules = folder.save_records(records)?;
    let disagreement = disagreement(order, &modules, folder)?;
    modules.extend(order.reused.iter().map(|(module, _)| module.clone()));
    modules.extend_from_slice(&order.bitcode.upstream);
    modules.sort_by_key(|module| module.info.id);

    let mut entry = CacheEntry::open_unchecked(folder, order.command)?;
    // The build may have compiled new sources meanwhile.
    ensure!(
        entry
            .index
            .origins
            .values()
            .any(|bitcode| *bitcode == order.bitcode),
        "its inputs have changed"
    );
    if let Some(how) = disagreement.or(entry.index.disagreement.clone()) {
        debug!("recompiling is stopped for one job: {how}");
        entry.index.stop_recompiling(how);
        return entry.close(None);
    }
    let output = order.bitcode.compiler()?.output(order, objects, &entry)?;
    let mut files = order.base.files.clone();
    files[0].0 = entry.put(&output)?;
    entry.close(Some(Variant {
        modules,
        files,
        exact: false,
        uniform: order.all_off,
        origin: Some(order.bitcode.hash()),
    }))
}
