//! One compilation of a module, and the questions that a compiler asks about it.

use std::{
    ops::RangeInclusive,
    sync::{Arc, Once},
};

use shmbisect_layout::{self as layout, Compilation, Fault, NO_UNIT, Notice, State};

use crate::{
    Client, Descriptor, Error, Kind, ModuleInfo, Pass, Unit,
    client::{give_up, say},
    masks::Masks,
    plan::{Decision, ModulePlan, Sieve},
    region::{codec, mapping::Mapping},
};

/// Stands for a pass, in the module that gave it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct PassHandle(u32);

/// Stands for a unit, in the module that gave it. Zero is no unit: the instances of a pass are
/// then counted over the whole module.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct UnitHandle(u32);

impl UnitHandle {
    /// No unit.
    ///
    /// cbindgen:ignore
    pub const NONE: Self = Self(NO_UNIT);
}

/// The answer to one question.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
#[must_use]
pub struct Ticket {
    /// Where the action is recorded. For the library's use.
    entry: u32,
    /// Which run of the pass on the unit this is, from 1. Zero when unattached.
    pub instance: u32,
    /// Whether the action runs.
    pub run: bool,
}

impl Ticket {
    /// The answer where there is no plan.
    pub(crate) const UNRECORDED: Self = Self {
        entry: 0,
        instance: 0,
        run: true,
    };
}

/// One compilation of one module. Threads may share it, but only one at a time should ask about
/// each unit, or its instances would depend on scheduling.
///
/// No method fails. If the region is full or damaged, the module says so on stderr, voids the
/// trial, and answers yes.
#[derive(Debug, Default)]
pub struct Module(Option<Attached>);

#[derive(Debug)]
struct Attached {
    mapping: Arc<Mapping>,
    compilation: Compilation,
    /// A copy of the plan's, which spares most actions a look at it.
    uniform: Option<Decision>,
    sieved: Option<Sieved>,
    plan: ModulePlan,
    info: ModuleInfo,
    warned: Once,
}

/// What decides most actions by their handles, under a plan with rules.
#[derive(Debug)]
struct Sieved {
    sieve: Sieve,
    default: Decision,
    passes: Masks,
    units: Masks,
}

impl Sieved {
    /// `None` if a handle is new, or the masks do not settle it.
    #[inline]
    fn decide(&self, pass: PassHandle, unit: UnitHandle, instance: u32) -> Option<Decision> {
        let both = match self.passes.get(pass.0)? {
            0 => 0,
            mask => mask & self.units.get(unit.0)?,
        };
        self.sieve.decide(both, instance, self.default)
    }
}

impl Module {
    /// Starts a compilation with [`Client::global`]. Without one, the module always answers yes.
    pub fn open(descriptor: &Descriptor) -> Self {
        let opened =
            Client::global().and_then(|client| client.open(descriptor).map_or_else(give_up, Some));
        opened.unwrap_or_default()
    }

    pub(crate) fn register(
        mapping: Arc<Mapping>,
        info: ModuleInfo,
        plan: ModulePlan,
    ) -> Result<Self, Error> {
        let about = codec::write_about(&info, plan.digest());
        let compilation = layout::register(&*mapping, info.job.0, &about)
            .inspect_err(|&fault| layout::flag(&*mapping, fault));
        let compilation = mapping.blame(|| Ok(compilation?))?;
        let uniform = plan.uniform();
        Ok(Self(Some(Attached {
            mapping,
            compilation,
            uniform,
            sieved: plan.sieve().map(|(sieve, default)| Sieved {
                sieve,
                default,
                passes: Masks::new(),
                units: Masks::new(),
            }),
            plan,
            info,
            warned: Once::new(),
        })))
    }

    /// The module's id and names, if it is attached.
    pub fn info(&self) -> Option<&ModuleInfo> {
        self.0.as_ref().map(|module| &module.info)
    }

    /// The plan that it obeys, if it is attached.
    pub fn plan(&self) -> Option<&ModulePlan> {
        self.0.as_ref().map(|module| &module.plan)
    }

    /// The handle of a pass; see [`Pass`] for its parts. Equal parts give equal handles.
    pub fn pass(&self, kind: Kind, name: &str, alias: &str) -> PassHandle {
        PassHandle(self.attempt(0, |m| {
            codec::intern_pass(&m.mapping, m.compilation, kind, name, alias)
        }))
    }

    /// The handle of a unit; see [`Unit`] for its parts. Equal parts give equal handles, and none
    /// at all give [`UnitHandle::NONE`].
    pub fn unit(&self, name: &str, function: Option<&str>) -> UnitHandle {
        if name.is_empty() && function.is_none() {
            return UnitHandle::NONE;
        }
        UnitHandle(self.attempt(NO_UNIT, |m| {
            codec::intern_unit(&m.mapping, m.compilation, name, function)
        }))
    }

    /// Records the next instance of `pass` on `unit`, and says whether it runs.
    #[inline]
    pub fn ask(&self, pass: PassHandle, unit: UnitHandle) -> Ticket {
        self.log(pass, unit, |m, instance| m.decide(pass, unit, instance))
    }

    /// Records the next instance of an action that the caller has decided from [`Self::plan`].
    pub fn record(&self, pass: &Pass, unit: &Unit, run: bool) -> Ticket {
        let pass = self.pass(pass.kind, &pass.name, &pass.alias);
        self.log(
            pass,
            self.unit(&unit.name, unit.function.as_deref()),
            |_, _| Ok(run),
        )
    }

    #[inline]
    fn log(
        &self,
        pass: PassHandle,
        unit: UnitHandle,
        decide: impl FnOnce(&Attached, u32) -> Result<bool, Fault>,
    ) -> Ticket {
        self.attempt(Ticket::UNRECORDED, |m| {
            let counted = m.compilation.count(&*m.mapping, pass.valid()?, unit.0)?;
            let run = decide(m, counted.instance)?;
            let entry = m.compilation.log(&*m.mapping, counted, first_state(run))?;
            Ok(Ticket {
                entry,
                instance: counted.instance,
                run,
            })
        })
    }

    /// Decides a free-form key, and records it the first time.
    pub(crate) fn ask_key(&self, pass: PassHandle, key: &str) -> bool {
        self.attempt(true, |m| {
            let unit = codec::intern_unit(&m.mapping, m.compilation, key, None)?;
            let run = m.decide(pass, UnitHandle(unit), 0)?;
            if let Some(counted) = m.compilation.count_once(&*m.mapping, pass.valid()?, unit)? {
                m.compilation.log(&*m.mapping, counted, first_state(run))?;
            }
            Ok(run)
        })
    }

    /// Says whether an action that ran changed anything. This is optional, but a search passes
    /// over actions that did not. Actions may nest, and be finished in any order.
    #[inline]
    pub fn finish(&self, ticket: Ticket, changed: bool) {
        if ticket.run && ticket.entry != 0 {
            let state = if changed {
                State::Changed
            } else {
                State::Unchanged
            };
            self.attempt((), |m| {
                m.compilation.finish(&*m.mapping, ticket.entry, state)
            });
        }
    }

    /// Says how many transformations an action had, whether or not it is finished.
    pub fn count_transformations(&self, ticket: Ticket, count: u32) {
        if ticket.entry != 0 && count != 0 {
            self.attempt((), |m| {
                m.compilation.annotate(&*m.mapping, ticket.entry, count)
            });
        }
    }

    /// The transformations to leave out of an action that runs: ascending, disjoint, from 1.
    pub fn skipped_transformations(
        &self,
        pass: PassHandle,
        unit: UnitHandle,
        instance: u32,
    ) -> Vec<RangeInclusive<u32>> {
        self.attempt(Vec::new(), |m| {
            if m.uniform.is_some() {
                return Ok(Vec::new());
            }
            let (pass, unit) = m.names(pass, unit)?;
            Ok(m.plan.skipped_transformations(&pass, &unit, instance))
        })
    }

    /// Voids the trial, because this client cannot obey the plan. The coordinator shows `reason`.
    pub fn fail(&self, reason: &str) {
        self.attempt((), |m| {
            say(format_args!("error: {reason}"));
            layout::post(&*m.mapping, Notice::Complaint, reason.as_bytes())
        });
    }

    /// Says that the compilation is complete. A module that is only dropped counts as abandoned.
    pub fn close(self) {
        self.attempt((), |m| m.compilation.close(&*m.mapping));
    }

    #[inline]
    fn attempt<T>(&self, otherwise: T, work: impl FnOnce(&Attached) -> Result<T, Fault>) -> T {
        let Some(module) = &self.0 else {
            return otherwise;
        };
        work(module).unwrap_or_else(|fault| {
            module.void(fault);
            otherwise
        })
    }
}

impl Attached {
    #[inline]
    fn decide(&self, pass: PassHandle, unit: UnitHandle, instance: u32) -> Result<bool, Fault> {
        let sieved = || self.sieved.as_ref()?.decide(pass, unit, instance);
        let decision = match self.uniform.or_else(sieved) {
            Some(decision) => decision,
            None => self.decide_by_name(pass, unit, instance)?,
        };
        Ok(decision == Decision::Run)
    }

    #[inline(never)]
    fn decide_by_name(
        &self,
        pass: PassHandle,
        unit: UnitHandle,
        instance: u32,
    ) -> Result<Decision, Fault> {
        let (pass_name, unit_name) = self.names(pass, unit)?;
        if let Some(sieved) = &self.sieved {
            if sieved.passes.get(pass.0).is_none()
                && let Some(mask) = sieved.sieve.pass_mask(&pass_name)
            {
                sieved.passes.set(pass.0, mask);
            }
            if sieved.units.get(unit.0).is_none() {
                sieved.units.set(unit.0, sieved.sieve.unit_mask(&unit_name));
            }
        }
        Ok(self.plan.decide(&pass_name, &unit_name, instance))
    }

    fn names(&self, pass: PassHandle, unit: UnitHandle) -> Result<(Pass, Unit), Fault> {
        Ok((
            codec::read_pass(&self.mapping, pass.valid()?)?,
            codec::read_unit(&self.mapping, unit.0)?,
        ))
    }

    #[cold]
    fn void(&self, fault: Fault) {
        layout::flag(&*self.mapping, fault);
        if let Err(error) = self.mapping.blame(|| Err::<(), _>(fault.into())) {
            self.warned
                .call_once(|| say(format_args!("error: {error}")));
        }
    }
}

impl PassHandle {
    /// A pass that could not be interned has the handle zero, which is not the place of a counter.
    #[inline]
    fn valid(self) -> Result<u32, Fault> {
        if self.0 == 0 {
            Err(Fault::Damaged)
        } else {
            Ok(self.0)
        }
    }
}

fn first_state(run: bool) -> State {
    if run { State::Started } else { State::Skipped }
}
