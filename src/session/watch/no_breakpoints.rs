//! Functions are watched only on x86-64. Elsewhere a search has no hints, and takes longer.

use nix::unistd::Pid;

use crate::model::Hints;

#[derive(Default)]
pub struct Breakpoints(());

impl Breakpoints {
    pub fn arm(&mut self, _: Pid) -> Option<()> {
        None
    }

    pub fn step_over(&mut self, _: Pid) -> Option<()> {
        None
    }

    pub fn note_stack(&mut self, _: Pid) -> Option<()> {
        None
    }

    pub fn into_hints(self) -> Hints {
        Hints::default()
    }
}
