//! What a whole run says about real compiler bugs, and whether what it offers works.

use serde_json::Value;

use crate::cases::assert_first_bad;
use crate::diagnosis::{check, diagnose};
use crate::support::Project;

const FOLDER: &str = "shmbisect.out/culprit-1";

fn culprit(project: &Project) -> Value {
    project.report()["culprits"][0].take()
}

fn passes(actions: &Value) -> Vec<&str> {
    let actions = actions.as_array().unwrap().iter();
    actions
        .map(|action| action["pass"].as_str().unwrap())
        .collect()
}

/// Runs the reproducer from elsewhere, with no shmbisect to be found.
fn reproduce(project: &Project) -> crate::support::Ran {
    project.sh(&format!(
        "cp -R {FOLDER} sent && env -i PATH=/usr/bin:/bin sent/reproduce.sh"
    ))
}

/// The page as a browser has it, after any script would have run.
fn browse(project: &Project) -> String {
    let sandbox = if nix::unistd::geteuid().is_root() {
        "--no-sandbox"
    } else {
        ""
    };
    let browser = format!(
        "chromium --headless {sandbox} --disable-gpu --disable-quic --no-first-run --disable-sync \
         --disable-background-networking --disable-component-update --user-data-dir=profile \
         --dump-dom shmbisect.out/report.html"
    );
    project.sh(&browser).stdout
}

/// The C library writes a byte that equals the pattern which MemorySanitizer's runtime left there.
const WRITES_THE_PATTERN: &str = r#"
int sscanf(const char *, const char *, ...);
__attribute__((constructor, optnone, noinline)) static void parse(void) {
  unsigned number;
  if (sscanf("12a7", "%x", &number) == 1 && (number & 0xFF) == 0)
    enabled = 0;
}
"#;

#[test]
fn the_chain_holds_the_pass_that_did_the_damage() {
    let name = "dse-store-feeding-assume";
    let project = Project::with_case(name, 0);
    project.write("case.c", &(project.read("case.c") + WRITES_THE_PATTERN));
    check(name, &project);
    assert_first_bad(&project, name, "simplifycfg");
    let culprit = culprit(&project);
    assert!(passes(&culprit["chain"]).contains(&"dse"));
    assert_eq!(culprit["suspect_back_end"], false);
    assert_eq!(project.report()["culprits"].as_array().unwrap().len(), 1);

    let changes = culprit["evidence"]["changes"].as_array().unwrap();
    let dse = changes
        .iter()
        .find(|change| change["action"]["pass"] == "dse")
        .unwrap();
    assert!(dse["diff"].to_string().contains("-  store i8 45"), "{dse}");
    let issue = project.read("shmbisect.out/report.md");
    for part in [
        "**Expected.**",
        "clang version 16",
        "passes with 19 and 22, fails with 16",
        "opt -S",
        "```diff",
    ] {
        assert!(issue.contains(part), "{part} in {issue}");
    }
    assert!(
        !issue.contains("plan") && !issue.contains("shmbisect exec"),
        "{issue}"
    );
    let page = project.read("shmbisect.out/report.html");
    let order = [
        "The compiler is at fault",
        "char fallback",
        "-  store i8 45",
        "Workaround",
    ]
    .map(|part| page.find(part).unwrap());
    assert!(order.is_sorted());
    project.sh(&format!(
        "cd {FOLDER} && clang-16 -O2 preprocessed.i && ! ./a.out"
    ));
    reproduce(&project);

    project.sh(&format!(
        "shmbisect exec --plan {FOLDER}/workaround.plan -- make && ./app"
    ));
    project.sh(&format!(
        "shmbisect exec --plan {FOLDER}/chain.plan -- make && ! ./app"
    ));
}

#[test]
fn a_pass_that_only_exposes_the_back_end_is_not_blamed() {
    let name = "x86-multiply-high-shift";
    let project = diagnose(name);
    assert_first_bad(&project, name, "sroa");
    assert_eq!(project.culprit(), ["case.c", "apply_gain", "sroa"]);
    assert_eq!(project.report()["culprits"].as_array().unwrap().len(), 1);
    let found = culprit(&project);
    assert_eq!(
        [&found["skip_cures"], &found["suspect_back_end"]],
        [false, true]
    );
    assert!(passes(&found["workaround"]).len() > 1);
    assert_eq!(
        culprit(&project)["evidence"]["reproducer"]["shows"],
        "wrong-code"
    );
    reproduce(&project);
}

#[test]
fn a_stock_flag_and_a_source_line_are_offered() {
    let name = "loop-vectorize-wrapping-index";
    let project = Project::with_case(name, 0);
    check(name, project.makefile("clang-22", "-O2 -g"));
    assert_first_bad(&project, name, "loop-vectorize");
    project.sh("shmbisect report").says("-fno-vectorize");
    project.sh("clang-22 -O2 -fno-vectorize case.c -o cured && ./cured");

    let evidence = &culprit(&project)["evidence"];
    let line = evidence["source"]["line"].as_u64().unwrap() as usize;
    assert!(
        project
            .read("case.c")
            .lines()
            .nth(line - 1)
            .unwrap()
            .contains("add_pattern")
    );
    assert_eq!(evidence["reproducer"]["shows"], "wrong-result");
    reproduce(&project).says("exit status 0 before opt, and 1 after");
    project
        .run(&format!(
            "LLVM_BIN=/usr/lib/llvm-19/bin {FOLDER}/reproduce.sh"
        ))
        .exits(2)
        .says("cannot read");
}

#[test]
#[ignore = "slow"]
fn a_compiler_crash_is_repeated_by_stock_opt() {
    let project = diagnose("scev-unrolled-chain-stack-overflow");
    assert_eq!(
        culprit(&project)["evidence"]["reproducer"]["shows"],
        "crash"
    );
    project.sh(&format!(
        "ulimit -s 8192 && LLVM_DISABLE_SYMBOLIZATION=1 {FOLDER}/reproduce.sh"
    ));
}

#[test]
fn no_reproducer_is_offered_that_stock_tools_do_not_bear_out() {
    let project = Project::planted(0, "result");
    project
        .bisect("")
        .exits(0)
        .says("There is no reproducer: stock opt");
    assert!(!project.path(FOLDER).join("reproduce.sh").exists());
    assert_ne!(
        project.read(&format!("{FOLDER}/before.ll")),
        project.read(&format!("{FOLDER}/after.ll"))
    );
}

#[test]
fn names_stay_text_and_the_environment_stays_out() {
    const NAME: &str = "<img src=x>`touch hit`$(touch hit)'";
    let mut project = Project::with_case("constraint-elim-coefficient-overflow", 0);
    // The call to getpid keeps the program from being run outside its test.
    let head = format!(
        "int getpid(void);\nint pid(void) {{ return getpid(); }}\n\
         int scaled_exceeds_offset(int) __asm__(\"{NAME}\");\n"
    );
    project.write("case.c", &(head + &project.read("case.c")));
    project
        .set("TOKEN", "hunter2")
        .makefile("clang-19", "-O2 -DTOKEN=$(TOKEN)");
    project.bisect("").exits(0).says(NAME);

    assert_eq!(
        culprit(&project)["evidence"]["reproducer"]["shows"],
        "change"
    );
    reproduce(&project);
    assert!(!project.path("hit").exists());
    project
        .run(&format!("grep -r hunter2 shmbisect.out/report.* {FOLDER}"))
        .exits(1);
    assert!(
        project
            .read("shmbisect.out/report.md")
            .contains(&format!("`` {NAME} ``"))
    );

    let page = browse(&project);
    assert!(page.contains("<code>&lt;img src=x&gt;") && !page.contains("<img"));
    assert!(page.contains(r#"<span class="removed">"#));
    let trials = project.report()["trials"].as_array().unwrap().len();
    assert_eq!(page.matches("<title>Trial ").count(), trials);
}

/// A project whose "bug" is that the compiler's output for `source` has a line like `symptom`.
fn bisect_output(command: &str, source: &str, symptom: &str) -> Project {
    let project = Project::new();
    project.write("a.c", source).write(
        "Makefile",
        &format!("a.s: a.c\n\t{command} -S a.c -o a.s\n"),
    );
    project.sh(&format!(
        "shmbisect run --build make --test '! grep -E \"{symptom}\" a.s'"
    ));
    project
}

#[test]
fn what_only_register_allocation_changes_is_blamed_on_the_back_end() {
    // The fast allocator spills this product across the call, and the greedy one does not.
    let source = "int next(void);\nint f(int x) { return x * x + next(); }\n";
    let project = bisect_output("clang-19 -O2", source, "pushq.%rbx");
    assert_eq!(project.culprit(), ["a.c", "", "back-end"]);
    project.sh("shmbisect report").says("register allocation");
}

#[test]
fn a_change_that_needs_a_cached_analysis_is_reproduced_from_an_earlier_step() {
    // LLVM 16's instcombine only reorders this address if some pass has left loop information.
    let source = "void use(char *);\n\
                  void walk(char *p, long k, long n) { for (long i = 0; i < n; i++) use(p + i + k); }\n";
    let project = bisect_output(
        "clang-16 -O2 -emit-llvm",
        source,
        "getelementptr.*ptr %0, i64 %1",
    );
    let reproducer = &culprit(&project)["evidence"]["reproducer"];
    assert!(
        reproducer["earlier_steps"].as_u64() > Some(0),
        "{reproducer}"
    );
    reproduce(&project);
}

#[test]
fn a_code_generation_pass_gets_a_diff_of_machine_code() {
    let project = bisect_output(
        "clang-19 -O2",
        "int f(int x) { while (x & 7) x = x * 5 + 1; return x; }\n",
        "incl",
    );
    let evidence = &culprit(&project)["evidence"];
    assert_eq!(evidence["reproducer"]["shows"], "machine-change");
    assert!(
        evidence["changes"][0]["diff"]
            .to_string()
            .contains("INC32r")
    );
    reproduce(&project).says("IR Dump After");
}

#[test]
fn one_transformation_is_shown_alone() {
    let source = "unsigned f(unsigned a, unsigned b) { return a * 8 ^ b / 4 ^ b % 16; }\n";
    let project = bisect_output("clang-22 -O2 -emit-llvm", source, "lshr");
    assert_eq!(project.culprit()[1..], ["f", "instcombine"]);
    assert!(culprit(&project)["transformation"].as_u64() > Some(1));
    let diff = culprit(&project)["evidence"]["transformation"]["diff"].take();
    let rows = diff
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row.as_str().unwrap());
    let changed: Vec<_> = rows.filter(|row| row.starts_with(['+', '-'])).collect();
    assert!(
        matches!(changed[..], [old, new] if old.contains("udiv") && new.contains("lshr")),
        "{diff}"
    );
    assert!(
        project
            .read(&format!("{FOLDER}/reproduce.sh"))
            .contains("_ = lshr i32 _, 2")
    );
}

#[test]
fn one_call_site_is_inlined_alone_by_stock_opt() {
    let source = "void a(void), b(int);\nvoid f(void) { a(); }\nvoid g(int x) { b(x + 1); }\n\
                  void h(void) { f(); g(41); }\n";
    let project = bisect_output("clang-19 -O2 -emit-llvm", source, "b.i32 noundef 42");
    let culprit = culprit(&project);
    assert_eq!(culprit["action"]["unit"], "g into h");
    let cure = &culprit["evidence"]["cures"][0];
    assert_eq!(cure["idea"]["attribute"]["function"], "g");
    assert_eq!(cure["verdict"], "good");
    reproduce(&project).says("call void @f()");
}

/// The files that a user would send, and that hold `text`.
fn files_holding(project: &Project, text: &str) -> String {
    let search = format!("cd shmbisect.out && grep -rlF {text} report.* culprit-*");
    project.run(&search).stdout
}

/// A real bug in a module that compiles the macro `KEY` into a string, built with `flags`.
fn with_secret(flags: &str) -> Project {
    let project = Project::with_case("loop-vectorize-wrapping-index", 0);
    let source = project.read("case.c") + "__attribute__((used)) const char *key = KEY;\n";
    let flags = format!("-O2 -DKEY='\"$(KEY)\"' -DNUMBER=$(NUMBER) {flags}");
    project
        .write("case.c", &source)
        .makefile("clang-22", &flags);
    project
}

#[test]
fn no_record_of_the_command_line_or_its_macros_reaches_a_report() {
    for flags in [
        "-g3 -fdebug-macro -grecord-command-line -frecord-command-line -gdwarf-5 -gembed-source",
        "-fembed-bitcode=all",
    ] {
        let mut project = with_secret(flags);
        project.set("KEY", "hunter2secret").set("NUMBER", "7654321");
        let ran = project.bisect("").exits(0);
        assert!(!ran.stdout.contains("hunter2secret"));
        for text in ["hunter2secret", "7654321", "shmbisect-plan-"] {
            assert_eq!(files_holding(&project, text), "", "{text} with {flags}");
        }
        assert!(
            project
                .read(&format!("{FOLDER}/before.ll"))
                .contains("c\"xxxxxxxxxxxxx\\00\"")
        );
        reproduce(&project);
    }
}

#[test]
fn values_in_the_users_commands_are_hidden_and_the_workaround_still_runs() {
    let project = with_secret("-flto -fuse-ld=lld");
    let ran = project
        .sh("shmbisect run --build 'make KEY=hunter2secret NUMBER=1' --test 'PIN=swordfish ./app'");
    assert_eq!(project.report()["build"], "make KEY=... NUMBER=...");
    assert!(project.path(&format!("{FOLDER}/before.ll")).exists());
    for text in ["hunter2secret", "swordfish"] {
        assert!(!ran.stdout.contains(text));
        assert_eq!(files_holding(&project, text), "", "{text}");
    }
    let mut lines = ran.stdout.lines();
    let workaround = lines.find(|line| line.contains("shmbisect exec")).unwrap();
    project.sh(&format!(
        "{workaround} && ./app && grep -q hunter2secret app"
    ));
}
