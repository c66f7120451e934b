//! The lines of an inlining replay that matched no call.

use std::sync::Arc;

use shmbisect_client::inlining::{self, Format, Remark};
use shmbisect_client::{Kind, Record, plan::Plan};

use crate::names::{count, printable};

pub const NO_LINE_TABLES: &str =
    "no call site has a location: build with line tables (-g1, or debug = \"line-tables-only\")";

/// What to say, after a build, of the replayed lines of `plan` that had no effect on it.
pub fn describe_replay(plan: &Plan, records: &[Arc<Record>]) -> Option<String> {
    const SHOWN: usize = 5;
    let replay = plan.inlining.as_ref()?;
    let lines = inlining::unmatched(replay, records);
    if lines.is_empty() {
        return None;
    }
    let all = count(replay.remarks.len() as u64, "replayed site");
    let mut text = format!("{} of {all} matched nothing", lines.len());
    if lacks_line_tables(records) {
        return Some(format!("{text}, since {NO_LINE_TABLES}"));
    }
    text.push(':');
    for Remark { callee, site, .. } in lines.iter().take(SHOWN) {
        text += &format!("\n  {} at {}", printable(callee), printable(site));
    }
    if lines.len() > SHOWN {
        text += &format!("\n  and {} more", lines.len() - SHOWN);
    }
    Some(text)
}

/// Whether calls were offered for inlining, and none has a location.
pub fn lacks_line_tables(records: &[Arc<Record>]) -> bool {
    let mut passes = records.iter().flat_map(|record| &record.passes);
    passes.any(|pass| pass.kind == Kind::Inline)
        && inlining::remarks(records, Format::Line).is_empty()
}
