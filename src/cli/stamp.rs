//! `shmbisect stamp`: puts a plan into a module's IR. `docs/reference/marks.md` describes it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use shmbisect_client::llvm::marks;
use shmbisect_client::plan::{Plan, Rule};
use shmbisect_client::{ModuleId, ModuleInfo};

/// The options of `shmbisect stamp`.
#[derive(Args, Clone, Debug)]
#[command(about = None, long_about = None)]
pub struct StampOptions {
    /// The plan file
    plan: PathBuf,
    /// The module, as textual IR
    #[arg(value_name = "FILE.ll")]
    ir: PathBuf,
    /// The module's id in the plan [default: the only one whose single actions the plan names]
    #[arg(long)]
    id: Option<ModuleId>,
    /// The module's name in the plan [default: its source_filename]
    #[arg(long, value_name = "NAME")]
    module: Option<String>,
    /// The module's stage in the plan
    #[arg(long, default_value = "compile")]
    stage: String,
}

impl StampOptions {
    /// The IR, with the part of the plan that concerns it in its metadata.
    pub fn stamped(&self) -> Result<String> {
        let plan = Plan::load(&self.plan)?;
        let (bytes, path) = (fs_err::read(&self.ir)?, self.ir.display());
        let ir = String::from_utf8(bytes)
            .ok()
            .filter(|text| !text.contains('\0'));
        let ir =
            ir.with_context(|| format!("{path} is not textual IR: run llvm-dis on bitcode first"))?;
        let source = ir.lines().find_map(|line| {
            line.strip_prefix("source_filename = \"")?
                .trim_end()
                .strip_suffix('"')
        });
        let module = ModuleInfo {
            id: self.id_in(&plan)?,
            name: self
                .module
                .as_deref()
                .or(source)
                .unwrap_or_default()
                .to_owned(),
            stage: self.stage.clone(),
            ..ModuleInfo::default()
        };
        Ok(marks::stamp(&ir, &plan.narrowed(&module)))
    }

    fn id_in(&self, plan: &Plan) -> Result<ModuleId> {
        let named: BTreeSet<_> = plan
            .rules
            .iter()
            .filter_map(|rule| rule.module_id)
            .collect();
        if let Some(id) = self.id {
            ensure!(
                named.is_empty() || named.contains(&id),
                "the plan has no rule for {id}"
            );
            return Ok(id);
        }
        let in_detail = |&&id: &&ModuleId| {
            let mut rules = plan.rules.iter().filter(|rule| rule.module_id == Some(id));
            rules.any(|rule| *rule != Rule::module(rule.decision, id))
        };
        match named.iter().filter(in_detail).collect::<Vec<_>>()[..] {
            [only] => Ok(*only),
            _ if named.len() <= 1 => Ok(named.first().copied().unwrap_or_default()),
            _ => bail!(
                "the plan has rules for {} modules: say which this is with --id",
                named.len()
            ),
        }
    }
}
