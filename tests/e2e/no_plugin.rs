//! C compilers that take no plugin: steered by stock flags, or by their optimisation level.

use serde_json::{Value, json};

use crate::support::{Case, Project};

const SAMPLE: &str = "static int square(int x) { return x * x; }\n\
    int odd(int);\n\
    int even(int x) { return x ? odd(x - 1) : 1; }\n\
    int odd(int x) { return x ? even(x - 1) + 1 : 0; }\n\
    int loop(int *a, int n) {\n\
      int sum = 0;\n\
      for (int i = 0; i < n; i++) for (int j = 0; j < 3; j++) sum += square(a[i] + j);\n\
      while (n--) a[n] = 0;\n\
      return sum;\n\
    }\n";

const NO_PLUGIN: &str = "SHMBISECT_NO_PLUGIN";

fn sample() -> Project {
    let project = Project::new();
    project.write("a.c", SAMPLE);
    project
}

fn case_without_plugin(name: &str) -> Project {
    let mut project = Project::with_case(name, 2);
    project.set(NO_PLUGIN, "1");
    project
}

/// Writes an executable script, and gives the words that run it as the build's compiler.
fn launched(project: &Project, name: &str, body: &str) -> String {
    project.write(name, &format!("#!/bin/sh\n{body}\n"));
    project.sh(&format!("chmod +x {name}"));
    format!("shmbisect launch ./{name}")
}

#[test]
fn a_clang_with_no_headers_is_searched_down_to_the_pass() {
    let project = Project::with_case("constraint-elim-coefficient-overflow", 4);
    project.sh("make -j8");
    let ordinary = project.contents();
    let hidden = "bwrap --dev-bind / / --tmpfs /usr/include/llvm-19 shmbisect";
    project
        .sh(&format!("{hidden} doctor clang-19"))
        .says("yes passes: LLVM 19, with stock flags")
        .says("sudo apt install llvm-19-dev");
    project
        .sh(&format!("{hidden} run --build 'make -j8' --test ./app"))
        .says("`clang-19` was searched with stock flags")
        .says("sudo apt install llvm-19-dev")
        .says("The full build passes with -mllvm -enable-constraint-elimination=false")
        .says("opt -S -passes=constraint-elimination");
    assert_eq!(
        project.culprit(),
        ["case.c", "scaled_exceeds_offset", "constraint-elimination"]
    );
    assert_eq!(project.diagnosis()["fault"], "compiler");
    assert_eq!(
        project.report()["compilers"],
        json!([{"name": "clang-19", "control": "limit"}])
    );
    assert_eq!(project.contents(), ordinary);
}

#[test]
#[ignore = "slow"]
fn real_bugs_have_the_same_culprit_as_with_the_plugin() {
    for name in [
        "constraint-elim-coefficient-overflow",
        "coro-elide-across-throw",
        "dse-store-feeding-assume",
        "instcombine-stale-rotate-range",
        "ipsccp-recursive-argument",
        "loop-vectorize-wrapping-index",
        "optional-noreturn",
        "scev-unrolled-chain-stack-overflow",
        "x86-multiply-high-shift",
    ] {
        let [with, without] =
            [Project::with_case(name, 2), case_without_plugin(name)].map(|project| {
                project.bisect("--quick").exits(0);
                project.report()["culprits"][0]["action"].take()
            });
        assert_eq!(with, without, "{name}");
    }
}

#[test]
#[ignore = "slow"]
fn a_compiler_that_hangs_shows_where() {
    let project = case_without_plugin("unroll-nest-hang");
    project.sh("shmbisect run --clean 'make clean' --build 'make -j8' --quick --timeout 5");
    assert_eq!(project.culprit()[..2], ["case.c", "drain"]);
}

#[test]
fn the_program_is_examined_with_stock_flags() {
    let name = "ub-alias-length-block";
    let (case, project) = (Case::load(name), case_without_plugin(name));
    project
        .bisect("")
        .exits(0)
        .says("The full build passes with -fno-strict-aliasing");
    let diagnosis = project.diagnosis();
    assert_eq!(
        [&diagnosis["cause"], &diagnosis["line"]],
        [&json!(case.cause), &json!(case.line)]
    );
}

/// The pass, unit and instance of each IR pass that the last build ran, and that both ways know of.
fn passes_run(project: &Project) -> Vec<Value> {
    let listed: Value =
        serde_json::from_str(&project.sh("shmbisect list --actions --json").stdout).unwrap();
    let is_shared = |action: &&Value| {
        let pass = action["pass"].as_str().unwrap();
        let is_bookkeeping = pass.contains("AnalysisPass<") || pass == "optimisation-level";
        action["kind"] == "ir" && action["result"] != "skipped" && !is_bookkeeping
    };
    let actions = listed["actions"]
        .as_array()
        .unwrap()
        .iter()
        .filter(is_shared);
    actions
        .map(|it| json!([it["pass"], it["unit"], it["instance"]]))
        .collect()
}

#[test]
fn the_log_gives_the_plugins_actions_and_the_object_is_ordinary() {
    let project = sample();
    for clang in ["clang-16", "clang-19", "clang-22"] {
        let compile = format!("{clang} -O3 -g -grecord-gcc-switches -MD -c a.c");
        project.sh(&compile);
        let ordinary = project.contents();
        let [with, without] = ["", "1"].map(|value| {
            let ran = project.sh(&format!(
                "rm -rf a.o shmbisect.out; {NO_PLUGIN}={value} shmbisect exec -- {compile}"
            ));
            assert!(!ran.stderr.contains("BISECT"));
            assert_eq!(project.contents(), ordinary, "{clang}");
            passes_run(&project)
        });
        assert!(with.len() > 200);
        assert_eq!(with, without, "{clang}");
    }
}

#[test]
fn a_plan_with_gaps_gives_the_code_that_the_plugin_does() {
    let project = sample();
    let mut codes = std::collections::BTreeSet::new();
    for plan in [
        "--skip 'function=loop pass=sroa instance=1'",
        "--skip loop-rotate --skip 'function=odd pass=tailcallelim'",
        "--skip kind=ir --keep sroa --keep loop-rotate --keep indvars,2 --keep loop-unroll-full",
        "--stop-after instcombine,2",
    ] {
        let [with, without] = ["", "1"].map(|value| {
            let compile = "clang-22 -O2 -S -emit-llvm a.c";
            project.sh(&format!(
                "rm -rf a.ll shmbisect.out; {NO_PLUGIN}={value} shmbisect exec {plan} -- {compile}"
            ));
            let ir = project.read("a.ll");
            assert!(ir.contains("shmbisect-plan-"));
            // The tag is in the metadata, which it renumbers.
            let code = ir.lines().map(|line| line.split('!').next().unwrap());
            (
                Vec::from_iter(code.filter(|it| !it.is_empty())).join("\n"),
                passes_run(&project),
            )
        });
        assert_eq!(with, without, "{plan}");
        assert!(codes.insert(with.0), "{plan} changes nothing");
    }
}

#[test]
fn a_plan_that_the_flags_cannot_express_is_refused() {
    let mut project = sample();
    project.set(NO_PLUGIN, "1");
    for (clang, rule, reason) in [
        ("clang-19", "instcombine,2", "before LLVM 22"),
        (
            "clang-22",
            "'pass=instcombine transformation=1'",
            "only whole passes",
        ),
    ] {
        let line = format!("shmbisect exec --skip {rule} -- {clang} -O2 -c a.c");
        project.run(&line).exits(2).says(reason);
        assert!(!project.path("a.o").exists());
    }
}

#[test]
fn a_clang_that_no_hook_reaches_gets_stock_flags_behind_launch() {
    let project = Project::with_case("loop-vectorize-wrapping-index", 2);
    let compiler = launched(
        &project,
        "vendor",
        "shift; exec env -i PATH=\"$PATH\" clang-22 \"$@\"",
    ) + " cc";
    project.makefile(&compiler, "-O2 -MD").sh("make -j8");
    let ordinary = project.contents();
    project
        .sh("shmbisect run --build 'make -j8' --test ./app --quick")
        .says("`vendor cc` was searched with stock flags");
    assert_eq!(
        project.culprit(),
        ["case.c", "add_pattern", "loop-vectorize"]
    );
    assert_eq!(project.contents(), ordinary);

    let build = format!("{compiler} -O2 case.c -o app");
    project
        .run(&format!(
            "shmbisect run --clean 'rm -f app *.o' --build '{build}' --test ./app"
        ))
        .exits(2)
        .says("compile each source with -c");
}

#[test]
fn any_other_compiler_is_searched_down_to_the_file() {
    let project = Project::new();
    project
        .write(
            "victim.c",
            "int victim(void) {\n#ifdef __OPTIMIZE__\nreturn 1;\n#endif\nreturn 0; }\n",
        )
        .write(
            "main.c",
            "int victim(void);\nint main(void) { return victim(); }\n",
        )
        .fillers(4)
        .makefile("shmbisect launch tcc", "-O2")
        .sh("make -j8");
    let ordinary = project.contents();
    project
        .sh("shmbisect doctor tcc")
        .says("yes files: by optimisation level")
        .says("put `shmbisect launch` before `tcc`");
    project
        .sh("shmbisect run --build 'make -j8' --test ./app")
        .says("The full build passes with -O0 on the command for victim.c")
        .says("`tcc` was searched by optimisation level");
    assert_eq!(project.culprit(), ["victim.c", "", "optimisation-level"]);
    assert_eq!(project.diagnosis()["fault"], "undetermined");
    assert_eq!(project.contents(), ordinary);
}

#[test]
fn any_elf_object_is_tagged() {
    let project = sample();
    let refusing = "case $* in *-mllvm*) exit 1; esac; exec env -i PATH=\"$PATH\" clang-19 \"$@\"";
    let compiler = launched(&project, "plain", refusing);
    for flags in [
        "--target=i686-linux-gnu",
        "--target=powerpc64-linux-gnu -fno-ident",
        "--target=mips-linux-gnu -fno-ident",
    ] {
        project.sh(&format!(
            "shmbisect exec --skip '*' -- {compiler} {flags} -O2 -c a.c"
        ));
        project
            .sh("ld.lld-19 -r a.o -o linked.o && readelf -p .comment linked.o")
            .says("shmbisect-plan-");
    }
    project
        .run(&format!(
            "shmbisect exec --skip '*' -- {compiler} --target=x86_64-windows-gnu -O2 -c a.c"
        ))
        .exits(2)
        .says("is not an ELF object");
}

/// A clang 19 as it lies in LLVM's build tree, with the generated headers apart from the others.
fn build_tree() -> Project {
    let project = Project::new();
    let config = "#!/bin/sh\ncd \"$(dirname \"$0\")/../..\"; echo \"$PWD/llvm/include\"; echo \"$PWD/build\"\n";
    project.write("build/bin/llvm-config", config).sh(
        "chmod +x build/bin/llvm-config && mkdir -p llvm/include build/include/llvm && \
         cp /usr/lib/llvm-19/bin/clang build/bin && ln -s /usr/lib/llvm-19/lib build/lib && \
         cp -rs /usr/include/llvm-19/llvm /usr/include/llvm-c-19/llvm-c llvm/include && \
         mv llvm/include/llvm/Config build/include/llvm",
    );
    project
}

#[test]
fn a_plugin_that_does_not_build_leaves_stock_flags() {
    let project = build_tree();
    project.sh("cd llvm/include/llvm/ADT && rm StringRef.h && echo '#include <changed-upstream.h>' > StringRef.h");
    project
        .sh("shmbisect doctor build/bin/clang")
        .says("yes passes: LLVM 19, with stock flags")
        .says("changed-upstream.h");
}

#[test]
#[ignore = "slow"]
fn a_build_tree_gets_the_plugin_through_its_llvm_config() {
    build_tree()
        .sh("shmbisect doctor build/bin/clang")
        .says("LLVM 19, with the plugin");
}

#[test]
fn a_plugin_that_does_not_fit_is_not_used() {
    let project = sample();
    // Another version's plugin stands for one whose headers were not the compiler's.
    project.sh(
        "mkdir -p dist/bin dist/lib/shmbisect/llvm-19 && cp \"$(command -v shmbisect)\" dist/bin && \
         cp \"$(shmbisect config --plugin clang-22)\" dist/lib/shmbisect/llvm-19",
    );
    project
        .sh("bwrap --dev-bind / / --tmpfs /usr/include/llvm-19 dist/bin/shmbisect doctor clang-19")
        .says("yes passes: LLVM 19, with stock flags");
}
