//! Changes to an environment, for a command or for the user's shell.

use std::env;
use std::ffi::{OsStr, OsString};
use std::process::Command;

use anyhow::Result;

/// Variables to set or, with no value, to unset. Later ones win.
#[derive(Default)]
pub struct Environment(Vec<(String, Option<OsString>)>);

impl Environment {
    /// Sets a variable.
    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.0.push((name.into(), Some(value.as_ref().into())));
        self
    }

    pub(super) fn unset(&mut self, name: &str) -> &mut Self {
        self.0.push((name.into(), None));
        self
    }

    /// Sets a variable, and saves the user's own value for [`restore`].
    pub fn displace(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        // In a shell that is attached already, the user's value has been saved.
        if env::var_os(name).as_deref() != Some(value.as_ref()) {
            self.save(name, env::var_os(name).unwrap_or_default());
        }
        self.set(name, value)
    }

    /// Saves the user's own value of a variable for [`restore`].
    pub fn save(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.set(&saved(name), value)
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

/// Where the user's own value of a variable is saved. Empty means that there was none.
fn saved(name: &str) -> String {
    format!("SHMBISECT_{name}")
}

/// The value that the user gave a variable. In an attached environment, that is the saved one.
pub fn user_value(name: &str) -> Option<OsString> {
    let value = env::var_os(saved(name)).or_else(|| env::var_os(name));
    value.filter(|value| !value.is_empty())
}

/// Gives a command the user's own value of a variable.
pub fn restore<'a>(name: &str, command: &'a mut Command) -> &'a mut Command {
    match env::var_os(saved(name)).filter(|value| !value.is_empty()) {
        Some(value) => command.env(name, value),
        None => command.env_remove(name),
    }
}
