//! `shmbisect config` and `shmbisect doctor`, and the cache behind them.

use super::*;

/// Prints the version that it is given, and nothing else of a compiler's.
fn pretend_clang(folder: &Folder, version: &str) {
    folder.write(
        "old/bin/clang",
        &format!("#!/bin/sh\necho clang version {version}"),
    );
    folder.sh("chmod +x old/bin/clang");
}

#[test]
fn config_links_a_c_client_either_way() {
    let folder = Folder::new();
    let source =
        "#include <shmbisect.h>\nint main(void) { return shmbisect_should_run(\"step\"); }";
    folder.write("client.c", source);
    for libs in ["--libs", "--libs --shared"] {
        folder.sh(&format!("cc client.c $(shmbisect config --cflags {libs})"));
        folder.run("./a.out").exits(1);
        folder.attempt(&Plan::off(), "./a.out").0.exits(0);
    }
    folder.run("shmbisect config").exits(2).says("--cflags");
}

#[test]
fn doctor_says_what_works() {
    let folder = Folder::new();
    let ran = folder.sh("shmbisect doctor clang-19 clang-22 rustc");
    let parts: Vec<_> = ran.stdout.split("\n\n").collect();
    assert!(parts[1].contains("no   single transformations") && parts[1].contains("yes  LTO"));
    assert!(parts[2].contains("yes  GlobalISel: for each function"));
    assert!(
        parts[2..].iter().all(|part| !part.contains("  no  ")),
        "{parts:?}"
    );
}

#[test]
fn a_compiler_that_cannot_have_the_plugin_gets_its_remedy() {
    let folder = Folder::new();
    for (version, remedy) in [
        (
            "14.0.6",
            "LLVM 16 or later. To get one: sudo apt install clang-22",
        ),
        ("24.1.0", "sudo apt install llvm-24-dev"),
        ("17.0.6", "sudo apt install llvm-17-dev"),
    ] {
        pretend_clang(&folder, version);
        folder
            .run("shmbisect config --plugin old/bin/clang")
            .exits(2)
            .says(remedy);
    }
    folder
        .run("shmbisect doctor true")
        .exits(2)
        .says("makes no ELF object");
    folder
        .run("shmbisect config --plugin absent")
        .exits(2)
        .says("cannot find absent");
}

#[test]
fn a_plugin_beside_the_executable_needs_no_headers() {
    let folder = Folder::new();
    pretend_clang(&folder, "17.0.6");
    let prebuilt = "dist/lib/shmbisect/llvm-17/libshmbisect-llvm.so";
    folder.write(prebuilt, "");
    folder.sh("mkdir dist/bin && cp \"$(command -v shmbisect)\" dist/bin");
    folder
        .sh("dist/bin/shmbisect config --plugin old/bin/clang")
        .says(prebuilt);
}

#[test]
fn jobs_that_ask_at_once_share_one_answer() {
    let folder = Folder::new();
    let script = "#!/bin/sh\necho asked >> count; sleep 0.2; echo clang version 14.0.6";
    folder.write("clang", script).sh("chmod +x clang");
    let ask = "XDG_CACHE_HOME=\"$PWD/cache\" shmbisect config --plugin ./clang";
    folder.sh(&format!("for job in 1 2 3 4 5 6; do {ask} & done; wait"));
    assert_eq!(folder.read("count"), "asked\n");

    folder.sh("chmod go+w cache/shmbisect");
    folder
        .run(ask)
        .exits(2)
        .says("others can write to the cache");
}
