//! The life of one build: publishing its plan, taking in its receipts, and closing it.

use std::collections::BTreeSet;
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use shmbisect_client::{JobId, plan::Plan, region::Region};

use super::tree::{CLIENTS, Effort, Jobs};
use super::{Mode, Session, aside};
use crate::launch::{Ticket, Tweak};
use crate::model::{Fidelity, JobEnd, JobResult};
use crate::{files, folder::Folder};

/// What a build is to make.
#[derive(Clone, Copy)]
pub struct Order<'a> {
    pub plan: &'a Plan,
    pub fidelity: Fidelity,
    pub tweak: Option<&'a Tweak>,
}

impl<'a> Order<'a> {
    pub fn exactly(plan: &'a Plan) -> Self {
        Self {
            plan,
            fidelity: Fidelity::Confirm,
            tweak: None,
        }
    }
}

/// A build that has begun, and whose receipts are not all in.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenBuild {
    pub ticket: Ticket,
    pub began: SystemTime,
    /// The jobs that it has yet to redo.
    pub awaited: Jobs,
    pub effort: Effort,
    /// Whether any output of a stale job was there to be moved aside.
    pub moved_outputs: bool,
}

/// What the receipts of a build showed.
#[derive(Default)]
pub struct Collected {
    /// The jobs that ran.
    pub jobs: Jobs,
    /// Whether some job's outputs changed.
    pub changed: bool,
    /// The jobs that did not end well, and how they ended.
    pub unfinished: Vec<(JobId, JobEnd)>,
}

impl OpenBuild {
    /// The receipts that are not taken in yet, with one for the clients that had no launcher.
    pub fn receipts(&self, folder: &Folder) -> Result<Vec<JobResult>> {
        let mut receipts = Vec::new();
        for path in files::list(&folder.receipts(self.ticket.build))? {
            if path
                .extension()
                .is_some_and(|extension| extension == "json")
            {
                receipts.extend(files::load::<JobResult>(&path)?);
            }
        }
        let region = Region::open(&self.ticket.region).context("the trial is void")?;
        let modules = |region: &Region, job| {
            folder.save_records(region.records_of(job).context("the trial is void")?)
        };
        for receipt in receipts
            .iter_mut()
            .filter(|receipt| receipt.end == JobEnd::Running)
        {
            let spare = receipt
                .sandboxed
                .then(|| Region::open(folder.spare_region(self.ticket.build)))
                .transpose()?;
            receipt.modules = modules(spare.as_ref().unwrap_or(&region), receipt.job)?;
        }
        let (name, modules) = (
            "the attached clients".to_owned(),
            modules(&region, CLIENTS)?,
        );
        if !modules.is_empty() {
            receipts.push(JobResult {
                job: CLIENTS,
                name,
                end: JobEnd::Done,
                exact: true,
                modules,
                ..JobResult::default()
            });
        }
        Ok(receipts)
    }
}

impl Session {
    /// The jobs that `order` needs redone.
    pub(super) fn stale(&self, order: Order) -> Jobs {
        let mut stale = self.state.tree.stale(order.plan, order.fidelity);
        stale.extend(order.tweak.map(|tweak| tweak.job));
        stale
    }

    /// Publishes the plan, and moves aside what the build must make again.
    pub(super) fn open_build(&mut self, order: Order, stale: &Jobs, effort: Effort) -> Result<()> {
        self.close_build()?;
        self.state.builds += 1;
        let ticket = Ticket {
            build: self.state.builds,
            root: self.state.setup.root.clone(),
            region: self.region()?,
            cache: crate::toolchain::cache::dir()?,
            fidelity: order.fidelity,
            use_store: true,
            attended: self.state.setup.mode != Mode::Hand,
            tweak: order.tweak.cloned(),
        };
        let (began, tree) = (files::now(), &mut self.state.tree);
        if *order.plan != Plan::default() || order.tweak.is_some() {
            tree.tainted_since.get_or_insert(began);
        }
        let mut paths: BTreeSet<_> = tree.among(stale).flat_map(|job| job.triggers()).collect();
        let moved_outputs = paths.iter().any(|path| path.exists());
        paths.extend(tree.swaps.outdated().cloned());
        if effort == Effort::Products {
            paths.extend(tree.products.iter().flatten().cloned());
        }
        let awaited = tree
            .among(stale)
            .filter(|job| !job.out_of_reach)
            .map(|job| job.receipt.job)
            .collect();

        fs_err::create_dir_all(self.folder.receipts(ticket.build))?;
        Region::create(&ticket.region, ticket.build, order.plan)?;
        files::replace(&self.folder.plan(), &order.plan.encode(), 0o666)?;
        self.state.open = Some(OpenBuild {
            ticket: ticket.clone(),
            began,
            awaited,
            effort,
            moved_outputs,
        });
        self.state.save(&self.folder)?;
        if effort == Effort::Clean {
            self.clean()?;
        }
        aside::set(&self.folder, paths)?;
        files::save(&self.folder.ticket(), &ticket)
    }

    /// Takes the receipts so far into the tree.
    pub(super) fn collect(&mut self, in_test: bool) -> Result<Collected> {
        let mut collected = Collected::default();
        let Some(open) = &mut self.state.open else {
            return Ok(collected);
        };
        let mut refusal = None;
        for receipt in open.receipts(&self.folder)? {
            collected.jobs.insert(receipt.job);
            open.awaited.remove(&receipt.job);
            self.state.cost.compiles +=
                u64::from(receipt.job != CLIENTS && !receipt.served && !receipt.modules.is_empty());
            match &receipt.end {
                JobEnd::Done => {}
                JobEnd::Refused(reason) => refusal = Some(reason.clone()),
                end => collected.unfinished.push((receipt.job, end.clone())),
            }
            collected.changed |= self.state.tree.accept(receipt, in_test);
        }
        if !collected.jobs.is_empty() {
            let taken = files::list(&self.folder.receipts(open.ticket.build))?;
            // Saved first, so that a kill cannot lose both a receipt and what it said.
            self.state.save(&self.folder)?;
            taken
                .into_iter()
                .try_for_each(|path| files::if_present(fs_err::remove_file(path)).map(drop))?;
        }
        refusal.map_or(Ok(collected), |reason| bail!(reason))
    }

    /// The jobs that the open build has yet to redo, by the end of the test or before it.
    pub(super) fn awaited(&self, after_test: bool) -> Jobs {
        let awaited = self
            .state
            .open
            .iter()
            .flat_map(|open| self.state.tree.among(&open.awaited));
        awaited
            .filter(|job| after_test || !job.in_test)
            .map(|job| job.receipt.job)
            .collect()
    }

    /// Stops attaching, and puts back what was not made again.
    pub(super) fn close_build(&mut self) -> Result<()> {
        files::if_present(fs_err::remove_file(self.folder.ticket()))?;
        aside::settle(&self.folder)?;
        if let Some(open) = self.state.open.take() {
            self.state.tree.stamp();
            self.state.save(&self.folder)?;
            files::if_present(fs_err::remove_dir_all(
                self.folder.receipts(open.ticket.build),
            ))?;
        }
        Ok(())
    }

    /// Closes a build that was cut short.
    pub(super) fn abandon_build(&mut self) -> Result<()> {
        self.replace_lost_region()?;
        // A receipt that is damaged or refused leaves its job's outputs unstamped, and so stale.
        let _ = self.collect(false);
        self.state.tree.built = false;
        self.close_build()
    }

    /// Gives the open build an empty region, if its own is spoilt or went with a reboot.
    pub(super) fn replace_lost_region(&mut self) -> Result<()> {
        let Some(build) = self.state.open.as_ref().map(|open| open.ticket.build) else {
            return Ok(());
        };
        // Claimed first, so that no other run clears it away from here on.
        let region = self.region()?;
        self.state
            .open
            .iter_mut()
            .for_each(|open| open.ticket.region.clone_from(&region));
        if Region::open(&region)
            .and_then(|region| region.records_of(CLIENTS))
            .is_err()
        {
            let plan = self
                .state
                .pending
                .as_ref()
                .map(|pending| pending.plan.clone());
            Region::create(region, build, &plan.unwrap_or_default())?;
        }
        Ok(())
    }
}
