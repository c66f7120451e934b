//! Has the store filled before a build: for its plan, and for those that may come next.

use std::sync::Arc;

use anyhow::Result;
use shmbisect_client::plan::Plan;

use super::open_build::Order;
use super::tree::Jobs;
use super::{Mode, Session, limits};
use crate::cache::recompile::{Orders, Recompiler};
use crate::model::{FailureKind, Phase};

impl Session {
    /// Resumes those of `stale` that can be, and sets idle cores to work on the expected plans.
    pub(super) fn resume(&mut self, order: Order, stale: &Jobs) -> Result<()> {
        let hangs = (self.log.symptom()).is_some_and(|(symptom, _)| {
            (symptom.phase, symptom.way) == (Phase::Build, FailureKind::Hang)
        });
        // Only the build can show a hang, so it would be waited for twice.
        if hangs {
            return Ok(());
        }
        let resumer = match self.resumer.take() {
            Some(resumer) => resumer,
            None => Recompiler::new(
                self.folder.clone(),
                self.region()?,
                shmbisect_client::tag::request(crate::files::owner(&self.state.setup.root), None),
                self.lock.try_clone()?,
            ),
        };
        let (resumer, tree) = (self.resumer.insert(resumer), &self.state.tree);
        let orders = |plan: Arc<Plan>, fidelity, jobs: &Jobs| {
            let receipts = tree.among(jobs).map(|job| &job.receipt);
            let untweaked = receipts.filter(|job| order.tweak.is_none_or(|t| t.job != job.job));
            Orders {
                plan,
                fidelity,
                commands: untweaked.map(|job| job.command).collect(),
            }
        };
        // A command of a search by hand ends before its trial is tested.
        let expected = (self.expected.iter()).filter(|_| self.state.setup.mode == Mode::Run);
        resumer.set_jobs(usize::MAX);
        resumer.order(
            orders(Arc::new(order.plan.clone()), order.fidelity, stale),
            expected.map(|plan| {
                orders(
                    plan.clone(),
                    crate::model::Fidelity::Any,
                    &tree.disobeying(plan, crate::model::Fidelity::Any),
                )
            }),
        );
        let limit = limits::build(&self.state.setup, &self.log);
        let waited = resumer.wait(&self.supervisor, limit.unwrap_or(limits::UNKNOWN));
        self.state.cost.compiles += resumer.take_compiles();
        waited
    }
}
