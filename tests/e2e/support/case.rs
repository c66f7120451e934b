//! The programs in `tests/cases`.

use std::path::{Path, PathBuf};

use super::Project;

#[derive(serde::Deserialize)]
pub struct Case {
    pub compiler: String,
    pub flags: Vec<String>,
    #[serde(default)]
    pub runner: String,
    pub symptom: String,
    #[serde(default)]
    pub first_bad_pass: String,
    #[serde(default)]
    pub first_bad_unit: String,
    pub fault: String,
    pub cause: Option<String>,
    pub line: Option<u32>,
    pub component: Option<String>,
}

fn folder(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/cases")
        .join(name)
}

impl Case {
    pub fn load(name: &str) -> Self {
        toml::from_str(&std::fs::read_to_string(folder(name).join("case.toml")).unwrap()).unwrap()
    }
}

impl Project {
    /// A Make project that holds a case among `fillers` healthy files.
    pub fn with_case(name: &str, fillers: usize) -> Self {
        let (case, project) = (Case::load(name), Self::new());
        for entry in std::fs::read_dir(folder(name)).unwrap().flatten() {
            std::fs::copy(entry.path(), project.path("").join(entry.file_name())).unwrap();
        }
        project
            .fillers(fillers)
            .makefile(&case.compiler, &case.flags.join(" "));
        project
    }
}
