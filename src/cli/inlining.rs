//! The options that record and replay inlining. `docs/reference/inlining.md` describes them.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::Args;
use shmbisect_client::Record;
use shmbisect_client::inlining::{self, Fallback, Format, Remark, Replay, Scope};
use shmbisect_client::plan::MAX_PLAN_BYTES;

use crate::unmatched::{NO_LINE_TABLES, lacks_line_tables};

const FORMATS: &str = "Line|LineColumn|LineDiscriminator|LineColumnDiscriminator";

/// A replay as the command line gives it.
#[derive(Args, Clone, Debug, Default, PartialEq)]
#[command(about = None, long_about = None)]
pub struct ReplayOptions {
    /// Inline as these remark lines say, from `shmbisect inlining` or -Rpass=inline
    #[arg(long, value_name = "FILE")]
    replay_inlining: Option<PathBuf>,

    /// Replay in the callers that the file names (Function), or in all (Module)
    #[arg(
        long,
        value_name = "SCOPE",
        default_value_t,
        requires = "replay_inlining"
    )]
    replay_scope: Scope,

    /// At those callers' other sites: Original, AlwaysInline or NeverInline
    #[arg(
        long,
        value_name = "FALLBACK",
        default_value_t,
        requires = "replay_inlining"
    )]
    replay_fallback: Fallback,

    #[arg(
        long,
        value_name = "FORMAT",
        default_value_t,
        requires = "replay_inlining"
    )]
    #[arg(help = format!("What must match in a site: {FORMATS}"))]
    replay_format: Format,
}

impl ReplayOptions {
    /// The replay, if one was asked for.
    pub fn replay(&self) -> Result<Option<Replay>> {
        let Some(path) = &self.replay_inlining else {
            return Ok(None);
        };
        Ok(Some(Replay {
            scope: self.replay_scope,
            fallback: self.replay_fallback,
            format: self.replay_format,
            remarks: read(path).with_context(|| path.display().to_string())?,
        }))
    }
}

fn read(path: &Path) -> Result<Vec<Remark>> {
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path)?;
    file.take(MAX_PLAN_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= MAX_PLAN_BYTES,
        "it is larger than {} MiB",
        MAX_PLAN_BYTES >> 20
    );
    ensure!(!bytes.contains(&0), "it is not UTF-8 text");
    // A line may start with a source path in any encoding, which is not used.
    Ok(Remark::parse_all(&String::from_utf8_lossy(&bytes))?)
}

/// The options of `shmbisect inlining`.
#[derive(Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct RemarkOptions {
    #[arg(long, value_name = "FORMAT", default_value_t)]
    #[arg(help = format!("How sites are written: {FORMATS}"))]
    format: Format,
}

impl RemarkOptions {
    /// The inliner's decisions in `records`, as a file to replay.
    pub fn remarks(&self, records: &[Arc<Record>]) -> Result<String> {
        ensure!(!lacks_line_tables(records), NO_LINE_TABLES);
        let lines = inlining::remarks(records, self.format);
        ensure!(
            !lines.is_empty(),
            "the inliner considered no call site in the last build"
        );
        Ok(lines.iter().map(|line| format!("{line}\n")).collect())
    }
}
