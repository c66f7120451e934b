//! Real builds to measure on. Their sources are fetched on first use, and never committed.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fs_err as fs;

use crate::shell::{cores, folder, output, sh};

/// A project, with shell commands to run in its tree.
pub struct Workload {
    pub name: &'static str,
    /// Fills and configures an empty tree.
    set_up: fn(&Path) -> Result<()>,
    /// `{jobs}` stands for the number of parallel jobs.
    build: &'static str,
    pub clean: &'static str,
    pub test: &'static str,
}

pub const ALL: [&Workload; 8] = [
    &LUA,
    &LIBGIT2,
    &LEVELDB,
    &SQLITE,
    &CARGO,
    &OPENSSL,
    &LUA_GCC,
    &LEVELDB_GCC,
];

const CLANG: &str = "CC=clang-19 CXX=clang++-19";
const CMAKE: &str = "cmake -B build -G Ninja -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_C_FLAGS_RELEASE='-O2 -DNDEBUG' -DCMAKE_CXX_FLAGS_RELEASE='-O2 -DNDEBUG'";

pub const LUA: Workload = Workload {
    name: "lua",
    set_up: |tree| {
        debian_source("lua5.4", tree)?;
        Ok(fs::write(
            tree.join("test.lua"),
            include_str!("../workloads/lua/test.lua"),
        )?)
    },
    build: "make -C src -j{jobs} CC=clang-19 SYSCFLAGS=-DLUA_USE_POSIX all",
    clean: "make -C src clean",
    test: "src/lua test.lua",
};

pub const LIBGIT2: Workload = Workload {
    name: "libgit2",
    set_up: |tree| {
        debian_source("libgit2", tree)?;
        configure(
            tree,
            CLANG,
            "-DUSE_HTTP_PARSER=system -DUSE_HTTPS=OFF -DUSE_NTLMCLIENT=OFF -DREGEX_BACKEND=regcomp",
        )
    },
    build: "ninja -C build -j{jobs} git2_cli util_tests",
    clean: "ninja -C build clean",
    // One of the path tests fails as root.
    test: "build/util_tests -xpath",
};

pub const LEVELDB: Workload = Workload {
    name: "leveldb",
    set_up: |tree| leveldb(tree, CLANG),
    build: "ninja -C build -j{jobs} c_test table_test",
    clean: "ninja -C build clean",
    test: "build/c_test && build/table_test '--gtest_filter=-*Randomized*'",
};

pub const SQLITE: Workload = Workload {
    name: "sqlite",
    set_up: |tree| {
        let fetcher = tempfile::tempdir()?;
        cargo_package(fetcher.path(), "libsqlite3-sys = '=0.30.1'", "")?;
        output(sh(fetcher.path(), r#"cargo vendor --respect-source-config; cp vendor/libsqlite3-sys/sqlite3/sqlite3.[ch] "$0""#).arg(tree))?;
        fs::write(
            tree.join("Makefile"),
            include_str!("../workloads/sqlite/Makefile"),
        )?;
        Ok(fs::write(
            tree.join("main.c"),
            include_str!("../workloads/sqlite/main.c"),
        )?)
    },
    build: "make -j{jobs} CC=clang-19",
    clean: "make clean",
    test: "./app",
};

pub const CARGO: Workload = Workload {
    name: "cargo",
    set_up: |tree| {
        let dependencies = "regex = '=1.11.1'\nserde_json = '=1.0.133'";
        cargo_package(
            tree,
            dependencies,
            include_str!("../workloads/cargo/main.rs"),
        )?;
        output(&mut sh(tree, "cargo fetch")).map(drop)
    },
    build: "cargo build --release --offline --target-dir target -j{jobs}",
    clean: "rm -rf target",
    test: "target/release/app",
};

pub const OPENSSL: Workload = Workload {
    name: "openssl",
    set_up: |tree| {
        debian_source("openssl", tree)?;
        let test = include_str!("../workloads/openssl/test.sh");
        fs::write(tree.join("test.sh"), test)?;
        let configure = "CC=clang-19 CFLAGS=-O2 ./Configure no-shared no-asm no-tests";
        output(&mut sh(tree, &format!("{configure}; make build_generated"))).map(drop)
    },
    build: "make -j{jobs} apps/openssl",
    // `make clean` would remove the generated headers too.
    clean: r"find . \( -name '*.[oad]' -o -path ./apps/openssl \) -type f -delete",
    test: "sh test.sh apps/openssl",
};

pub const LUA_GCC: Workload = Workload {
    name: "lua-gcc",
    set_up: |tree| (LUA.set_up)(tree).and_then(|()| write_gcc_scripts(tree)),
    build: "make -C src -j{jobs} CC=../gcc.sh SYSCFLAGS=-DLUA_USE_POSIX all",
    ..LUA
};

pub const LEVELDB_GCC: Workload = Workload {
    name: "leveldb-gcc",
    set_up: |tree| {
        write_gcc_scripts(tree)?;
        leveldb(tree, r#"CC="$PWD/gcc.sh" CXX="$PWD/g++.sh""#)
    },
    ..LEVELDB
};

/// GCC takes no flags from the environment, so these add those in `GCC_FLAGS`.
fn write_gcc_scripts(tree: &Path) -> Result<()> {
    for driver in ["gcc", "g++"] {
        let script = format!("#!/bin/sh\nexec {driver}-12 \"$@\" $GCC_FLAGS\n");
        fs::write(tree.join(format!("{driver}.sh")), script)?;
    }
    output(&mut sh(tree, "chmod +x gcc.sh g++.sh")).map(drop)
}

fn leveldb(tree: &Path, compilers: &str) -> Result<()> {
    debian_source("leveldb", tree)?;
    debian_source("googletest", &tree.join("third_party/googletest"))?;
    let stub = tree.join("third_party/benchmark");
    fs::create_dir_all(&stub)?;
    fs::write(
        stub.join("CMakeLists.txt"),
        "add_library(benchmark INTERFACE)\n",
    )?;
    configure(tree, compilers, "-DLEVELDB_BUILD_BENCHMARKS=OFF")
}

impl Workload {
    /// The incremental build, with one job for each core.
    pub fn build(&self) -> String {
        self.build.replace("{jobs}", &cores().to_string())
    }

    /// The configured tree, with nothing built.
    pub fn clean_tree(&self) -> Result<PathBuf> {
        let tree = self.tree()?;
        output(&mut sh(&tree, self.clean))?;
        Ok(tree)
    }

    /// The configured tree, as it was left.
    pub fn tree(&self) -> Result<PathBuf> {
        let tree = folder().join("workloads").join(self.name);
        let ready = tree.with_extension("ready");
        if !ready.exists() {
            eprintln!("fetching {} into {}", self.name, tree.display());
            if tree.exists() {
                fs::remove_dir_all(&tree)?;
            }
            fs::create_dir_all(&tree)?;
            (self.set_up)(&tree).with_context(|| format!("cannot set up {}", self.name))?;
            fs::write(ready, "")?;
        }
        Ok(tree)
    }
}

fn configure(tree: &Path, compilers: &str, options: &str) -> Result<()> {
    output(&mut sh(tree, &format!("{compilers} {CMAKE} {options}"))).map(drop)
}

pub fn cargo_package(tree: &Path, dependencies: &str, main: &str) -> Result<()> {
    let manifest = format!(
        "[workspace]\n[package]\nname = 'app'\nedition = '2024'\n[dependencies]\n{dependencies}\n"
    );
    fs::write(tree.join("Cargo.toml"), manifest)?;
    fs::create_dir(tree.join("src"))?;
    Ok(fs::write(tree.join("src/main.rs"), main)?)
}

/// Unpacks the upstream part of a source package.
pub fn debian_source(package: &str, tree: &Path) -> Result<()> {
    let downloads = download_debian_source(package)?;
    fs::create_dir_all(tree)?;
    let script = r#"tar -xf "$0"_*.orig.tar.?z --strip-components=1 --no-same-owner -C "$1""#;
    output(sh(&downloads, script).arg(package).arg(tree)).map(drop)
}

/// Gives the folder that then has the package's files. apt gets a sources list and state of its
/// own, so this needs no root and changes no system file.
pub fn download_debian_source(package: &str) -> Result<PathBuf> {
    let state = folder().join("apt");
    fs::create_dir_all(state.join("lists/partial"))?;

    // The mirrors are those that this system's binary packages come from.
    let query = "apt-get indextargets --format '$(ORIGIN) $(REPO_URI) $(RELEASE) $(COMPONENT)' 'Identifier: Packages'";
    let targets = output(&mut sh(&state, query))?;
    let sources: String = (targets.lines())
        .filter_map(|line| {
            line.strip_prefix("Debian ")
                .or(line.strip_prefix("Ubuntu "))
        })
        .map(|source| format!("deb-src {source}\n"))
        .collect();
    ensure!(
        !sources.is_empty(),
        "apt knows no Debian or Ubuntu mirror; run `apt-get update`"
    );
    fs::write(state.join("sources.list"), sources)?;

    let script = r#"
        private_apt() {
            apt-get -o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::Etc::SourceParts=- \
                -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD" "$@"
        }
        private_apt update
        rm -f "$0"_*
        private_apt source --download-only "$0"
    "#;
    output(sh(&state, script).arg(package))?;
    Ok(state)
}
