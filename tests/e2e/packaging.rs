//! A build that runs its own tests, and goes on to make a package only if they pass.

use crate::support::{PLANTED, Project};

/// As `dpkg-buildpackage` does, it cleans first, names a debug file for its content, and writes the
/// package beside the tree.
const PACKAGE: &str = r#"set -e
rm -rf stage
make -j2
./app
mkdir stage
cp app stage/app
objcopy --only-keep-debug app "stage/$(cksum < app | cut -d' ' -f1).debug"
strip stage/app
tar -czf ../app.deb stage
touch ../unrelated.zip
"#;

#[test]
fn each_trial_has_a_verdict_and_the_package_is_named() {
    let project = Project::planted(5, "result");
    project
        .write("package.sh", PACKAGE)
        .write("debian/rules", "")
        .write("../older.deb", "")
        .run("sh package.sh")
        .exits(1);
    let ordinary = project.contents();
    let ran = project
        .sh("shmbisect run --quick --build 'sh package.sh'")
        .says("app.deb");
    for word in ["older.deb", "unrelated.zip", "untestable"] {
        assert!(!ran.stderr.contains(word), "{}", ran.stderr);
    }
    assert_eq!(project.culprit(), PLANTED);
    assert_eq!(project.contents(), ordinary);
}
