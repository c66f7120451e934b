//! `logs/debug.log`: why each job and file was stale, served or compiled.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use parking_lot::Mutex;
use tracing::Level;

use crate::folder::Folder;

static PATH: Mutex<Option<PathBuf>> = Mutex::new(None);

/// Sends this process's events to the folder's debug log from now on.
pub fn write_to(folder: &Folder) {
    if PATH
        .lock()
        .replace(folder.logs().join("debug.log"))
        .is_none()
    {
        let log = tracing_subscriber::fmt().with_max_level(Level::DEBUG);
        log.with_level(false)
            .with_target(false)
            .with_writer(open)
            .init();
    }
}

/// The file is opened for each line, since a command may have removed the folder since the last.
fn open() -> Box<dyn Write> {
    let path = PATH.lock().clone().unwrap_or_default();
    match File::options().create(true).append(true).open(path) {
        Ok(file) => Box::new(file),
        Err(_) => Box::new(io::sink()),
    }
}
