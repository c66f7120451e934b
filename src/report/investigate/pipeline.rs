//! How to ask `opt` for a pass as the build ran it.
//!
//! LLVM tells a plugin a pass's name, but not its parameters, and `simplifycfg` alone has a dozen.
//! They are read from `opt -print-pipeline-passes` for the job's optimisation level.

use shmbisect_client::{
    Action,
    llvm::{UnitKind, snapshots::Snapshot},
};

/// The passes of a printed pipeline in order, each with the adaptor directly around it.
pub(super) struct PrintedPipeline<'a>(Vec<(&'a str, &'a str)>);

impl<'a> PrintedPipeline<'a> {
    pub(super) fn parse(text: &'a str) -> Self {
        let (mut passes, mut adaptors) = (Vec::new(), Vec::new());
        for piece in text.trim().split_inclusive([',', '(', ')']) {
            let element = piece.trim_end_matches([',', '(', ')']);
            if piece.ends_with('(') {
                adaptors.push(element);
            } else if !element.is_empty() {
                passes.push((element, adaptors.last().copied().unwrap_or_default()));
            }
            if piece.ends_with(')') {
                adaptors.pop();
            }
        }
        Self(passes)
    }

    /// The ways to write a step for `-passes=`, likeliest first. There is at least one.
    pub(super) fn spellings(&self, step: &Snapshot) -> Vec<String> {
        let mut found = self.occurrences(&step.action);
        if found.is_empty() {
            found.push((&step.action.pass.name, "loop-mssa"));
        }
        let mut spellings = Vec::new();
        for (pass, adaptor) in found {
            let spelling = match step.unit_kind {
                UnitKind::Module => pass.to_owned(),
                UnitKind::Cgscc => format!("cgscc({pass})"),
                UnitKind::Function => format!("function({pass})"),
                UnitKind::Loop => format!("function({adaptor}({pass}))"),
            };
            if !spellings.contains(&spelling) {
                spellings.push(spelling);
            }
        }
        spellings
    }

    /// A pass's Nth run on a function is usually its Nth place in the pipeline, so that comes first.
    fn occurrences(&self, action: &Action) -> Vec<(&'a str, &'a str)> {
        let named = |(pass, _): &(&str, &str)| pass.split('<').next() == Some(&action.pass.name);
        let mut found: Vec<_> = self.0.iter().copied().filter(named).collect();
        let nth = (action.instance as usize).saturating_sub(1);
        if nth < found.len() {
            found.rotate_left(nth);
        }
        found
    }
}

#[test]
fn finds_each_pass_and_its_adaptor() {
    let pipeline = PrintedPipeline::parse(
        "ipsccp,function<eager-inv>(sroa<a;b>,loop-mssa(licm),dse),verify\n",
    );
    let expected = [
        ("ipsccp", ""),
        ("sroa<a;b>", "function<eager-inv>"),
        ("licm", "loop-mssa"),
        ("dse", "function<eager-inv>"),
        ("verify", ""),
    ];
    assert_eq!(pipeline.0, expected);
}
