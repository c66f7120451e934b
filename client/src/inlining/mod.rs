//! Recording and replaying the inliner's decisions, in LLVM's remark lines.
//!
//! A decision's key is the callee and the call site, as for `-cgscc-inline-replay`.

mod remark;
mod replay;
mod site;

use std::borrow::Borrow;
use std::collections::{BTreeMap, HashSet};

pub use remark::{Remark, RemarkError};
pub use replay::{Fallback, Replay, Replayer, Scope};
pub use site::{CallSite, Format};

use crate::{Kind, Outcome, Record};

/// The pass of every call site's action.
pub const PASS: &str = "inline";

/// The call sites of `records` that have a location, and whether each was inlined.
fn located(records: &[impl Borrow<Record>]) -> impl Iterator<Item = (CallSite<'_>, bool)> {
    records
        .iter()
        .map(Borrow::borrow)
        .flat_map(|record: &Record| {
            let entries = record.entries.iter();
            entries
                .filter(|entry| record.pass(entry).kind == Kind::Inline)
                .filter_map(|entry| {
                    let call = CallSite::of(record.unit(entry))?;
                    (!call.site.is_empty()).then_some((call, entry.outcome == Outcome::Changed))
                })
        })
}

/// The decisions in `records`, sorted. Copies of a site share a line: inlined if any copy was.
///
/// A build without line tables has no sites, and so gives none.
pub fn remarks(records: &[impl Borrow<Record>], format: Format) -> Vec<Remark> {
    let mut decisions = BTreeMap::new();
    for (call, inlined) in located(records) {
        let key = (call.caller, format.shorten(call.site), call.callee);
        *decisions.entry(key).or_default() |= inlined;
    }
    let lines = decisions.into_iter();
    lines
        .map(|((caller, site, callee), inlined)| Remark {
            caller: caller.to_owned(),
            callee: callee.to_owned(),
            site,
            inlined,
        })
        .collect()
}

/// The lines of `replay` whose site the inliner never came to in `records`.
pub fn unmatched<'a>(replay: &'a Replay, records: &[impl Borrow<Record>]) -> Vec<&'a Remark> {
    let seen: HashSet<_> = located(records)
        .map(|(call, _)| replay.key(call.callee, call.site))
        .collect();
    let lines = replay.remarks.iter();
    lines
        .filter(|line| !seen.contains(&replay.key(&line.callee, &line.site)))
        .collect()
}

/// Declares a setting of a replay, with the words that `-cgscc-inline-replay-*` takes.
macro_rules! setting {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub enum $name { $($(#[$about])* $variant,)* }

        impl $name {
            /// Every value.
            pub const ALL: &[Self] = &[$(Self::$variant),*];
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Debug::fmt(self, f)
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;
            fn from_str(word: &str) -> Result<Self, String> {
                let bare = word.trim().replace(['-', '_'], "");
                let mut all = Self::ALL.iter().copied();
                all.find(|value| value.to_string().eq_ignore_ascii_case(&bare))
                    .ok_or_else(|| format!("`{word}` is not one of {:?}", Self::ALL))
            }
        }
    };
}
use setting;
