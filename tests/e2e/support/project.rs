//! A throwaway project, and the commands that a user would run in it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};

use serde_json::Value;

/// The culprit of [`Project::planted`], as [`Project::culprit`] gives it.
pub const PLANTED: [&str; 3] = ["victim.c", "victim", "planted"];

/// A folder with a space in its path, as users have.
pub struct Project {
    folder: tempfile::TempDir,
    root: PathBuf,
    variables: BTreeMap<String, String>,
}

/// A hash of each file, by its path.
pub type Contents = BTreeMap<PathBuf, u64>;

/// A command that has ended.
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        Self {
            code: output.status.code(),
            stdout: String::from_utf8_lossy_owned(output.stdout),
            stderr: String::from_utf8_lossy_owned(output.stderr),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stderr, self.stdout);
        self
    }

    /// Asserts that stdout or stderr holds `text`, however its lines are wrapped.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let all = Vec::from_iter(
            self.stderr
                .split_whitespace()
                .chain(self.stdout.split_whitespace()),
        )
        .join(" ");
        assert!(
            all.contains(text),
            "no {text:?} in:\n{}\n{}",
            self.stderr,
            self.stdout
        );
        self
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.folder.disable_cleanup(true);
            eprintln!("the project is kept in {}", self.root.display());
        }
    }
}

impl Project {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap().join("my project");
        std::fs::create_dir(&root).unwrap();
        Self {
            folder,
            root,
            variables: BTreeMap::new(),
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub fn write(&self, name: &str, text: &str) -> &Self {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
        self
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Sets a variable for all later commands.
    pub fn set(&mut self, name: &str, value: &str) -> &mut Self {
        self.variables.insert(name.into(), value.into());
        self
    }

    /// A shell command in the project, with `shmbisect` on its `PATH`.
    pub fn command(&self, line: &str) -> Command {
        let folder = Path::new(env!("CARGO_BIN_EXE_shmbisect")).parent().unwrap();
        let mut command = Command::new("sh");
        command.args(["-c", line]).current_dir(&self.root);
        // The Cargo that runs the tests must not steer one that a test runs.
        for (name, _) in
            std::env::vars().filter(|(name, _)| name.starts_with("CARGO_") && name != "CARGO_HOME")
        {
            command.env_remove(name);
        }
        command
            .env_remove("MAKEFLAGS")
            .env_remove("LD_LIBRARY_PATH");
        command.env(
            "PATH",
            format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()),
        );
        command
            .env(
                "XDG_CACHE_HOME",
                concat!(env!("CARGO_TARGET_TMPDIR"), "/cache"),
            )
            .envs(&self.variables);
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        self.command(line).output().unwrap().into()
    }

    /// Starts a command in the shell's place, so that a signal reaches it, and discards its output.
    pub fn spawn(&self, line: &str) -> Child {
        let mut command = self.command(&format!("exec {line}"));
        let command = command.stdout(Stdio::null()).stderr(Stdio::null());
        command.spawn().unwrap()
    }

    /// Runs a command that must succeed.
    #[track_caller]
    pub fn sh(&self, line: &str) -> Ran {
        self.run(line).exits(0)
    }

    /// Adds `count` healthy C files, `filler0.c` and on. Each has a static function `mix`, and runs
    /// before `main`.
    pub fn fillers(&self, count: usize) -> &Self {
        for n in 0..count {
            let source = format!(
                "static int mix(int x) {{ return x * {n} + (x >> 1); }}\n\
                 int filler{n}(int count) {{ int sum = 0; for (int i = 0; i < count; i++) sum += mix(i); return sum; }}\n\
                 static volatile int sink = 5;\n\
                 __attribute__((constructor)) static void start(void) {{ sink = filler{n}(sink); }}\n"
            );
            self.write(&format!("filler{n}.c"), &source);
        }
        self
    }

    /// Adds a Makefile that builds `app` from all `.c` and `.cpp` files, in the order of their names.
    pub fn makefile(&self, compiler: &str, flags: &str) -> &Self {
        let text = format!(
            "CC = {compiler}\nCFLAGS = {flags}\n\
             OBJECTS = $(addsuffix .o,$(basename $(sort $(wildcard *.c *.cpp))))\n\
             app: $(OBJECTS)\n\t$(CC) $(CFLAGS) $(OBJECTS) -o $@\n\
             %.o: %.cpp\n\t$(CC) $(CFLAGS) -c $< -o $@\n\
             clean:\n\trm -f app $(OBJECTS)\n"
        );
        self.write("Makefile", &text)
    }

    /// Has the planted pass damage `functions`, and gives the flag that loads it into clang.
    /// `tests/planted/planted.cpp` lists the kinds of damage.
    pub fn plant(&mut self, llvm: u32, functions: &str, damage: &str) -> String {
        self.set("PLANTED_FUNCTIONS", functions)
            .set("PLANTED_DAMAGE", damage);
        // Symbolising each crash would take longer than the rest of the search.
        if damage == "crash" {
            self.set("LLVM_DISABLE_SYMBOLIZATION", "1");
        }
        format!("-fpass-plugin={}", planted_plugin(llvm).display())
    }

    /// A Make project for clang 19 with a bug planted in `victim`, in `victim.c`.
    pub fn planted(fillers: usize, damage: &str) -> Self {
        let mut project = Self::new();
        let flag = project.plant(19, "victim", damage);
        project
            .write("victim.c", "int helper(int x) { return x + 1; }\nint victim(int x) { return helper(x) * 2; }\n")
            .write("main.c", "int victim(int);\nint main(void) { return victim(20) != 42; }\n")
            .fillers(fillers)
            .makefile("clang-19", &format!("-O2 {flag}"));
        project
    }

    /// `shmbisect run` on [`Self::makefile`], with more options.
    pub fn bisect(&self, options: &str) -> Ran {
        self.run(&format!(
            "shmbisect run --clean 'make clean' --build 'make -j8' --test ./app {options}"
        ))
    }

    #[track_caller]
    pub fn report(&self) -> Value {
        serde_json::from_str(&self.read("shmbisect.out/report.json")).unwrap()
    }

    /// The first bug's diagnosis.
    #[track_caller]
    pub fn diagnosis(&self) -> Value {
        self.report()["diagnoses"][0].take()
    }

    /// The first culprit's module, function and pass.
    #[track_caller]
    pub fn culprit(&self) -> [String; 3] {
        let action = &self.report()["culprits"][0]["action"];
        ["module", "function", "pass"]
            .map(|key| action[key].as_str().unwrap_or_default().to_owned())
    }

    /// A hash of every file outside the output folder.
    pub fn contents(&self) -> Contents {
        let entries = walkdir::WalkDir::new(&self.root).into_iter();
        let files = entries
            .filter_entry(|entry| entry.file_name() != "shmbisect.out")
            .flatten();
        let hash = |path: &Path| xxhash_rust::xxh3::xxh3_64(&std::fs::read(path).unwrap());
        let name = |path: &Path| path.strip_prefix(&self.root).unwrap().to_owned();
        files
            .filter(|entry| entry.file_type().is_file())
            .map(|entry| (name(entry.path()), hash(entry.path())))
            .collect()
    }
}

/// The planted pass, built for one LLVM.
pub fn planted_plugin(llvm: u32) -> PathBuf {
    planted_library(&format!("planted-{llvm}"))
}

/// A library that `tests/planted/Makefile` builds.
pub fn planted_library(name: &str) -> PathBuf {
    let plugin = PathBuf::from(format!("{}/{name}.so", env!("CARGO_TARGET_TMPDIR")));
    let lock = std::fs::File::create(plugin.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    let makefile = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/planted/Makefile");
    Ran::from(
        Command::new("make")
            .args(["-f", makefile])
            .arg(&plugin)
            .output()
            .unwrap(),
    )
    .exits(0);
    plugin
}
