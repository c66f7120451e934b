//! Unusual commands do what they do unattached, and each is the job that its compiler says it is.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{PLANTED, Project};

const TWICE: &str = "int twice(int x) { return 2 * x; }\n";

/// A planted project with no Makefile, and a compiler with its flags in `$COMPILE`.
fn planted() -> Project {
    let mut project = Project::planted(0, "result");
    let flag = project.plant(19, "victim", "result");
    project
        .set("COMPILE", &format!("clang-19 -O2 {flag}"))
        .sh("rm Makefile");
    project
}

fn small() -> Project {
    let project = Project::new();
    project.write("x.c", TWICE).write(
        "main.c",
        "int twice(int);\nint main(void) { return twice(0); }\n",
    );
    project
}

/// Runs a script attached, and gives the result of each job, by name.
fn results(project: &Project, script: &str) -> Vec<Value> {
    let print = "find \"$SHMBISECT_SESSION/work\" -name '????????????????-????????????????.json' -exec cat {} +";
    project.write("jobs.sh", &format!("{{\n{script}\n}} >&2\n{print}\n"));
    let printed = project.sh("shmbisect exec -- bash -e jobs.sh").stdout;
    let values = serde_json::Deserializer::from_str(&printed).into_iter();
    let mut results: Vec<Value> = values.map(Result::unwrap).collect();
    results.sort_by_key(|result| result["name"].to_string());
    results
}

/// The paths in a list, as seen from the project.
fn paths(project: &Project, list: &Value) -> Vec<String> {
    let root = project.path("");
    let path = |item: &Value| item.as_str().unwrap().replace(root.to_str().unwrap(), "");
    list.as_array().unwrap().iter().map(path).collect()
}

/// Asserts that a script prints and leaves the same, attached and not. It runs twice attached, so
/// that the second run may be served from the store.
#[track_caller]
fn assert_unchanged(project: &Project, script: &str) {
    project.write("build.sh", script);
    let before = project.contents();
    let clean = || {
        let mut made = project.contents();
        made.retain(|path, _| !before.contains_key(path));
        made.keys()
            .for_each(|path| std::fs::remove_file(project.path("").join(path)).unwrap());
        made
    };
    let (printed, made) = (project.sh("bash -e build.sh").stdout, clean());
    assert!(!made.is_empty(), "{script}");
    for _ in 0..2 {
        let attached = project.sh("shmbisect exec -- timeout 120 bash -e build.sh");
        assert_eq!((&attached.stdout, &clean()), (&printed, &made), "{script}");
    }
}

#[test]
fn a_jobs_files_are_those_that_clang_names() {
    let project = small();
    project.write("a.out", "mine").write("macros.h", "");
    for (command, product) in [
        ("--compile x.c", "x.o"),
        ("--assemble x.c", "x.s"),
        ("--imacros macros.h -c x.c", "x.o"),
        ("--std c11 -c x.c --output y.o", "y.o"),
        ("-fno-integrated-cc1 --compile x.c", "x.o"),
        ("-fno-integrated-as -c x.c -oz.o", "z.o"),
    ] {
        let jobs = results(&project, &format!("clang-19 -O2 {command}"));
        let [job] = &jobs[..] else {
            panic!("{command}: {jobs:?}")
        };
        assert_eq!(job["name"], "x.c", "{command}");
        assert_eq!(paths(&project, &job["triggers"]), [product], "{command}");
    }
}

#[test]
fn clang_is_asked_once_for_each_shape_of_command() {
    let project = Project::new();
    project.fillers(4);
    let count = "ls \"$SHMBISECT_SESSION/work/answers\" | wc -l >> counts";
    let compile = "clang-19 -O2 -DN=$n -MD -MF $n.d -c filler$n.c -o $n.o";
    let link = "clang-19 -shared $n.o -o out.so";
    results(
        &project,
        &format!("for n in 0 1 2 3; do {compile}; {link}; {count}; done"),
    );
    let counts = project.read("counts");
    assert_eq!(counts.lines().count(), 4);
    assert_eq!(BTreeSet::from_iter(counts.lines()).len(), 1, "{counts}");
}

#[test]
fn an_option_with_a_separate_value_does_not_swallow_the_next() {
    let project = planted();
    let flag = project.sh("echo ${COMPILE##* }").stdout;
    project.makefile("clang-19", &format!("{} --std c11 -O2", flag.trim()));
    project.bisect("--quick").exits(0);
    assert_eq!(project.culprit(), PLANTED);
    let log = project.read("shmbisect.out/logs/debug.log");
    assert!(log.contains("is recompiled from bitcode") && !log.contains("cannot recompile"));
}

#[test]
fn a_served_job_writes_its_dependency_file_however_that_was_asked_for() {
    for option in [
        "--write-dependencies",
        "--write-user-dependencies -MF y.d",
        "-Wp,-MD,z.d",
    ] {
        let compile = format!("clang-19 -O2 {option} -c x.c");
        assert_unchanged(&small(), &format!("{compile}; rm *.d x.o; {compile}"));
    }
}

#[test]
fn a_recorded_command_line_is_the_ordinary_one() {
    for llvm in [16, 22] {
        for flags in [
            "-g -grecord-gcc-switches -c x.c",
            "-frecord-command-line x.c main.c",
            "-fembed-bitcode -c x.c",
            "-Xclang -fembed-bitcode=all -c x.c",
            "--target=x86_64-windows-msvc -g -gcodeview -mno-incremental-linker-compatible -c x.c",
        ] {
            let project = small();
            assert_unchanged(&project, &format!("clang-{llvm} -O2 {flags}"));
            project
                .sh("shmbisect list --module x.c --by pass")
                .says("instcombine");
        }
    }
}

#[test]
fn each_architecture_of_one_command_is_its_own_job() {
    let project = small();
    project.write(
        "k.cu",
        "__attribute__((global)) void k(int *p) { *p = __CUDA_ARCH__; }\n",
    );
    project.sh("mkdir bin && ln -s /usr/lib/llvm-22/bin/llvm-lipo bin/lipo");
    for command in [
        "-B bin --target=x86_64-apple-macos11 -arch x86_64 -arch arm64 -c x.c",
        "-w -nocudainc -nocudalib --cuda-feature=+ptx70 --cuda-device-only --cuda-gpu-arch=sm_70 --cuda-gpu-arch=sm_80 -S k.cu",
    ] {
        let command = format!("clang-22 -O2 {command}");
        assert_unchanged(&project, &command);
        let jobs = results(&project, &command);
        assert_eq!(jobs.len(), 2, "{command}");
        assert_ne!(jobs[0]["job"], jobs[1]["job"], "{command}");
    }
}

#[test]
fn a_step_that_reads_a_temporary_file_keeps_its_id() {
    let project = small();
    let ids = || {
        let jobs = results(&project, "clang-22 -O2 -no-integrated-cpp -c x.c");
        assert!(jobs.iter().all(|job| job["name"] == "x.c"), "{jobs:?}");
        BTreeSet::from_iter(jobs.iter().map(|job| job["job"].to_string()))
    };
    let first = ids();
    assert_eq!((first.len(), &first), (1, &ids()));
}

#[test]
fn commands_that_are_no_job_never_meet_the_hook_again() {
    let project = small();
    let macros =
        String::from_iter((0..2000).map(|n| format!("-DA_MACRO_WITH_QUITE_A_LONG_NAME_{n}=1\n")));
    project
        .write("flags", &macros)
        .write("a.S", "nop\n")
        .write("conftest.c", "int main(void) { return 0; }\n");
    assert_unchanged(
        &project,
        "clang-19 @flags -c a.S\nclang-19 @flags -O2 x.c main.c -o long\n\
         HOME=$PWD/home XDG_CACHE_HOME= clang-19 conftest.c -o conftest",
    );
}

#[test]
fn a_build_that_changes_its_home_uses_the_plugins_that_are_there() {
    let project = small();
    let jobs = results(
        &project,
        "HOME=$PWD/home XDG_CACHE_HOME= clang-19 -O2 -flto -fuse-ld=lld x.c main.c",
    );
    assert!(jobs.len() == 3 && jobs.iter().all(|job| job["modules"][0].is_object()));
    assert!(!project.path("home").exists());
}

#[test]
fn descriptors_that_the_build_has_open_are_left_alone() {
    let project = small();
    assert_unchanged(
        &project,
        "exec 251> one 252> two\nfor n in 251 252; do clang-19 -O2 -MD -MF /dev/fd/$n -c x.c; done\n\
         clang-19 -O2 -c main.c\necho mine >&251",
    );
    project
        .sh("shmbisect list --module x.c --by pass")
        .says("instcombine");
}

#[test]
fn a_plugin_that_the_build_loads_too_counts_each_action_once() {
    for llvm in [16, 19, 22] {
        let project = small();
        project.sh(&format!(
            "cp \"$(shmbisect config --plugin clang-{llvm})\" copy.so"
        ));
        let same = format!("-fpass-plugin=\"$(shmbisect config --plugin clang-{llvm})\"");
        let counts = ["", &same, "-fpass-plugin=./copy.so"].map(|flag| {
            let jobs = results(
                &project,
                &format!("timeout 120 clang-{llvm} -O2 {flag} -c x.c"),
            );
            jobs[0]["modules"][0]["actions"].as_u64().unwrap()
        });
        assert_eq!(counts, [counts[0]; 3], "LLVM {llvm}");
    }
}

#[test]
fn a_link_names_its_inputs_and_is_done_by_the_users_linker() {
    let project = small();
    project
        .write("my-ld", "#!/bin/sh\necho my linker\nexec ld \"$@\"\n")
        .sh("chmod +x my-ld && mkdir lib && clang-19 -c x.c main.c && ar rc lib/libx.a x.o");
    for (linker, takes_plugin) in [
        ("", false),
        ("-fuse-ld=gold", false),
        ("--ld-path=./my-ld", false),
        ("-fuse-ld=lld", true),
        ("--ld-path=/usr/bin/ld.lld-19", true),
    ] {
        let link = format!("clang-19 {linker} main.o -L lib -lx -lm -o app");
        project.sh("rm -f app");
        assert_unchanged(&project, &link);
        let jobs = results(&project, &link);
        assert_eq!(
            paths(&project, &jobs[0]["link_inputs"]),
            ["main.o", "lib/libx.a"]
        );
        assert_eq!(paths(&project, &jobs[0]["triggers"]), ["app"]);
        assert_eq!(jobs[0]["unattached"].is_null(), takes_plugin, "{linker}");
    }
}

#[test]
fn the_driver_answers_and_links_as_it_does_unattached() {
    assert_unchanged(
        &small(),
        "for name in ld ld.lld; do clang-19 -print-prog-name=$name; done\n\
         clang-19 -print-search-dirs | grep ^libraries\nclang-19 -Wl,--version\n\
         clang-19 -fuse-ld=absent x.c main.c || echo refused\n\
         clang-19 --target=x86_64-fuchsia -nostdlib -shared x.c -o fuchsia.so",
    );
}

#[test]
fn what_no_plan_can_reach_says_why() {
    let project = small();
    for (script, reason) in [
        ("clang-22 -O2 -fembed-bitcode -c x.c", "-fembed-bitcode"),
        (
            "clang-19 -O2 -flto -fuse-ld=lld -Wl,--lto-partitions=2 x.c main.c",
            "--lto-partitions",
        ),
        (
            "clang-19 -O2 -Xclang -disable-llvm-passes -c x.c",
            "never called the plugin",
        ),
        (
            "clang-19 -O2 -c x.c -o $'caf\\xe9.o'; test -e caf?.o",
            "not UTF-8",
        ),
    ] {
        let jobs = results(&project, script);
        let reasons = Vec::from_iter(jobs.iter().filter_map(|job| job["unattached"].as_str()));
        assert!(
            matches!(reasons[..], [only] if only.contains(reason)),
            "{reasons:?}"
        );
    }
}

#[test]
fn a_source_whose_name_is_not_utf8_is_searched() {
    let project = planted();
    project.sh("mv victim.c \"$(printf 'v\\351.c')\"");
    project.write("Makefile", "app: main.o v.o\n\tclang-19 $^ -o $@\nv.o:\n\t$(COMPILE) -c v?.c -o $@\nmain.o:\n\t$(COMPILE) -c main.c\n");
    project.sh("shmbisect run --quick --build make --test ./app");
    assert_eq!(project.culprit()[1..], PLANTED[1..]);
}

#[test]
fn sources_on_standard_input_are_told_apart() {
    for (recipe, module) in [
        ("$(COMPILE) -x c -c - -o $@ < $<", "victim.c"),
        ("cat $< | $(COMPILE) -x c -c - -o $@", "victim.o"),
    ] {
        let project = planted();
        project.write(
            "Makefile",
            &format!("app: main.o victim.o\n\tclang-19 $^ -o $@\n%.o: %.c\n\t{recipe}\n"),
        );
        project.sh("shmbisect run --quick --build make --test ./app");
        assert_eq!(project.culprit(), [module, "victim", "planted"]);
    }
}

#[test]
fn one_source_built_to_two_outputs_is_two_jobs() {
    let project = planted();
    project.write(
        "Makefile",
        "all: spare app\nspare: main.o first.o\napp: main.o second.o\nspare app:\n\tclang-19 $^ -o $@\n\
         main.o:\n\t$(COMPILE) -c main.c\nfirst.o second.o:\n\t$(COMPILE) -c victim.c -o $@\n",
    );
    project.sh("shmbisect run --quick --build make --test ./app");
    assert_eq!(project.culprit(), PLANTED);
    let id = &project.report()["culprits"][0]["action"]["module_id"];
    project.write(
        "off.plan",
        &format!("shmbisect plan 1\nskip id={}\n", id.as_str().unwrap()),
    );
    project.sh("shmbisect exec --plan off.plan -- make && ./app && ! ./spare");
}

#[test]
fn one_source_built_by_two_compilers_is_two_jobs() {
    let jobs = results(
        &small(),
        "for llvm in 19 22; do clang-$llvm -O2 -c x.c; done",
    );
    assert_ne!(jobs[0]["job"], jobs[1]["job"]);
}

#[test]
fn a_build_in_a_new_folder_each_time_is_searched() {
    for compile in [
        "$COMPILE -c \"$here\"/*.c",
        "cp \"$here\"/*.c . && $COMPILE -I\"$PWD\" -c *.c",
    ] {
        let project = planted();
        let script = format!(
            "here=$PWD; cd \"$(mktemp -d ../work.XXXXXX)\"\n{compile}\n\
             clang-19 *.o -o \"$here/app\"; rm -r \"$PWD\"\n"
        );
        project.write("build.sh", &script);
        project.sh("shmbisect run --quick --build 'sh -e build.sh' --test ./app");
        let [module, rest @ ..] = project.culprit();
        assert!(module.ends_with("victim.c"), "{module}");
        assert_eq!(rest, PLANTED[1..]);
    }
}

#[test]
fn link_time_modules_keep_their_ids_wherever_llvm_puts_temporary_files() {
    let project = small();
    let ids = || {
        let link =
            "mkdir -p t; env -u TMPDIR TEMP=t clang-19 -O2 -flto=thin -fuse-ld=lld x.c main.c";
        let modules = results(&project, link)[0]["modules"].clone();
        Vec::from_iter(
            modules
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["info"]["id"].to_string()),
        )
    };
    let first = ids();
    assert_eq!((first.len(), &first), (2, &ids()));
}

#[test]
#[ignore = "slow"]
fn a_compiler_that_the_build_writes_again_has_not_been_replaced() {
    let project = planted();
    project.write("../sample.c", TWICE).write(
        "Makefile",
        "bin/clang: app\n\tmkdir -p bin && cp /usr/lib/llvm-19/bin/clang $@\n\
         app: main.o victim.o\n\tclang-19 $^ -o $@\n%.o: %.c\n\t$(COMPILE) -c $<\n",
    );
    project.sh("shmbisect run --quick --build make --test 'bin/clang -O2 -c ../sample.c && ./app'");
    assert_eq!(project.culprit(), PLANTED);
}

#[test]
fn a_compiler_that_the_build_links_is_under_test_and_gets_no_plan() {
    let jobs = results(
        &small(),
        "mkdir bin; clang-19 x.c main.c -o bin/clang; cp /usr/lib/llvm-19/bin/clang bin/clang\n\
         echo 'int sample;' > sample.c; bin/clang -O2 -c sample.c; test -e sample.o",
    );
    let sample = jobs.iter().find(|job| job["name"] == "sample.c").unwrap();
    assert!(
        sample["unattached"]
            .as_str()
            .unwrap()
            .contains("links itself")
    );
    assert!(sample["modules"][0].is_null());
}

#[test]
fn a_rustc_jobs_files_are_those_that_rustc_names() {
    let project = Project::new();
    project
        .write(
            "m.rs",
            "fn main() { println!(\"{}\", std::env::args().count()); }\n",
        )
        .write(
            "named.txt",
            "#![crate_name = \"other\"]\n#![crate_type = \"lib\"]\n",
        );
    for (command, files) in [
        ("m.rs", &["m"][..]),
        ("--emit=link=program m.rs", &["program"]),
        ("--emit obj m.rs", &["m.o"]),
        ("--emit asm,link m.rs -o both", &["both.s", "both"]),
        ("--emit=llvm-ir m.rs -o ir.txt", &["ir.txt"]),
        ("named.txt --out-dir out", &["out/libother.rlib"]),
    ] {
        let jobs = results(&project, &format!("shmbisect launch rustc -O {command}"));
        assert_eq!(paths(&project, &jobs[0]["triggers"]), files, "{command}");
        assert!(jobs[0]["unattached"].is_null(), "{command}");
    }
}

#[test]
fn cargos_scripts_wrappers_and_preloads_all_still_apply() {
    let mut project = Project::new();
    let wrapper = format!("[build]\nrustc-wrapper = {:?}\n", project.path("wrap"));
    let main = "fn main() { println!(\"{} {} {:?}\", cfg!(script), cfg!(wrapper), option_env!(\"LD_PRELOAD\")); }\n";
    project
        .write(
            "app/Cargo.toml",
            "[workspace]\n[package]\nname = 'app'\nedition = '2024'\n",
        )
        .write("app/.cargo/config.toml", &wrapper)
        .write("app/src/main.rs", main)
        .write("wrap", "#!/bin/sh\nexec \"$@\" --cfg wrapper\n")
        .write(
            "script",
            "#!/bin/sh\n\"$(rustc --print sysroot)/bin/rustc\" \"$@\" --cfg script\n",
        )
        .sh("chmod +x wrap script");
    let script = project.path("script");
    project
        .set("RUSTC", script.to_str().unwrap())
        .set("LD_PRELOAD", "libm.so.6");
    let ran = project.sh("shmbisect exec -- sh -c 'cd app && cargo run -q --release'");
    assert_eq!(ran.stdout, "true true Some(\"libm.so.6\")\n");
    project.sh("shmbisect list --actions").says("app::main");
}
