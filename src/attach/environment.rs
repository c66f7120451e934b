//! Changes to an environment, for a command or for the user's shell.

use std::env;
use std::ffi::{OsStr, OsString};
use std::process::Command;

use anyhow::Result;

/// Variables to set or, with no value, to unset. Later ones win.
#[derive(Default)]
pub struct Environment(Vec<(String, Option<OsString>)>);

impl Environment {
    pub(super) fn set(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.0.push((name.into(), Some(value.as_ref().into())));
        self
    }

    pub(super) fn unset(&mut self, name: &str) -> &mut Self {
        self.0.push((name.into(), None));
        self
    }

    /// Sets a variable, and puts the user's own value by for [`restore`].
    pub(super) fn displace(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        // In a shell that is attached already, the user's value is the one put by before.
        if env::var_os(name).as_deref() != Some(value.as_ref()) {
            self.set(&put_by(name), env::var_os(name).unwrap_or_default());
        }
        self.set(name, value)
    }

    /// Makes the changes for one command.
    pub fn apply<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        for (name, value) in &self.0 {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }

    /// The lines that make the changes in a POSIX shell.
    pub fn script(&self) -> Result<String> {
        let line = |(name, value): &(String, Option<OsString>)| {
            Ok(match value {
                Some(value) => {
                    let value = value.to_string_lossy();
                    format!("export {name}={}\n", shlex::try_quote(&value)?)
                }
                None => format!("unset {}\n", shlex::try_quote(name)?),
            })
        };
        self.0.iter().map(line).collect()
    }
}

/// Where the user's own value of a variable is kept. Empty means that there was none.
pub(super) fn put_by(name: &str) -> String {
    format!("SHMBISECT_{name}")
}

/// Gives a command the user's own value of a variable.
pub(super) fn restore<'a>(name: &str, command: &'a mut Command) -> &'a mut Command {
    match env::var_os(put_by(name)).filter(|value| !value.is_empty()) {
        Some(value) => command.env(name, value),
        None => command.env_remove(name),
    }
}
