//! Each way of installing gives a tool that runs the demo for an ordinary user, with the checkout gone.
//!
//! These build shmbisect anew, so they are apart from the other end-to-end tests. They use the dev
//! profile, and share their dependencies' builds with the checkout.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

/// What every script begins with.
const PRELUDE: &str = r#"
    set -eux
    export CARGO_TARGET_DIR="$SCRATCH/install" CARGO_BUILD_BUILD_DIR="$SCRATCH/.." CARGO_INCREMENTAL=0

    # Cargo cannot tell by file times that a git checkout or an unpacked crate has changed, and
    # would reuse the build of an earlier version, or of the other test. So a harmless setting is
    # made to differ with the version, and with the first argument.
    cargo_install() {
        local name settings=() units
        units=$((256 + $(cat "$BUILT" - <<< "$1" | cksum | cut -d' ' -f1) % 1000000))
        shift
        for name in shmbisect shmbisect-client shmbisect-layout; do
            settings+=(--config "profile.dev.package.$name.codegen-units=$units")
            settings+=(--config "profile.dev.package.$name.debug=false")
        done
        cargo install "${settings[@]}" --locked --debug "$@"
    }

    # Runs a command as a new user, who sees nothing of the sources, the builds or Cargo.
    # Options before `--` are for bwrap.
    as_user() {
        mkdir -p "$HERE/home" && chmod 777 "$HERE/home"
        local options=()
        while [[ $1 != -- ]]; do options+=("$1"); shift; done
        shift
        ((EUID)) || set -- setpriv --reuid 65534 --regid 65534 --clear-groups "$@"
        bwrap --dev-bind / / --tmpfs "$SCRATCH/.." --tmpfs "$CHECKOUT" \
            --tmpfs "${CARGO_HOME:-$HOME/.cargo}" --chdir / "${options[@]}" \
            env -i HOME="$HERE/home" TMPDIR="$HERE/home" PATH="$HERE/prefix/bin:/usr/bin:/bin" "$@"
    }
"#;

/// Runs a script that installs into `$HERE/prefix` and runs the demo, and checks the demo's report.
fn installs(script: &str) {
    let here = tempfile::tempdir().unwrap();
    std::fs::set_permissions(&here, PermissionsExt::from_mode(0o755)).unwrap();
    let output = Command::new("bash")
        .args(["-c", &format!("{PRELUDE}{script}")])
        .current_dir(&here)
        .env("HERE", here.path())
        .env("CHECKOUT", env!("CARGO_MANIFEST_DIR"))
        .env("SCRATCH", env!("CARGO_TARGET_TMPDIR"))
        .env("BUILT", env!("CARGO_BIN_EXE_shmbisect"))
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );

    let files = walkdir::WalkDir::new(here.path().join("home"));
    let mut files = files.into_iter().flatten();
    let report = files.find(|file| file.file_name() == "report.json");
    let report = std::fs::read(report.expect("the demo wrote no report").path()).unwrap();
    let report: serde_json::Value = serde_json::from_slice(&report).unwrap();
    assert_eq!(report["culprits"][0]["action"]["module"], "sample.c");
}

#[test]
#[ignore = "slow"]
fn cargo_install_from_git() {
    // A commit of the files as they are now. Cargo keeps a copy for each URL, so this one is fixed.
    installs(
        r#"
        repository="$SCRATCH/repository"
        rm -rf "$repository" && git init -q "$repository"
        git -C "$repository" --work-tree "$CHECKOUT" add --all
        git -C "$repository" -c user.name=test -c user.email= commit -q --no-gpg-sign -m Snapshot
        cargo_install git --git "file://$repository" --root prefix shmbisect
        rm -rf "$repository"
        as_user -- shmbisect demo
        "#,
    );
}

#[test]
#[ignore = "slow"]
fn cargo_install_from_the_packaged_crates() {
    installs(
        r#"
        (cd "$CHECKOUT" && cargo package --workspace --locked --allow-dirty --no-verify --target-dir "$HERE/packed")
        mkdir sources
        for name in shmbisect shmbisect-client shmbisect-layout; do
            mkdir "sources/$name"
            tar -xf packed/package/$name-[0-9]*.crate -C "sources/$name" --strip-components 1
            for file in README.md LICENSE-APACHE LICENSE-MIT; do test -s "sources/$name/$file"; done
            for key in description readme keywords categories license rust-version; do
                grep -q "^$key = " "sources/$name/Cargo.toml"
            done
        done

        # These stand in for the registry. Reading the metadata enters them in the lock file.
        patches=()
        for name in shmbisect-client shmbisect-layout; do
            patches+=(--config "patch.crates-io.$name.path='$HERE/sources/$name'")
        done
        cargo metadata "${patches[@]}" --manifest-path sources/shmbisect/Cargo.toml \
            --format-version 1 --filter-platform host-tuple > /dev/null
        cargo_install crates "${patches[@]}" --path sources/shmbisect --root prefix
        rm -rf packed sources
        as_user -- shmbisect demo
        "#,
    );
}

#[test]
fn the_release_archive_needs_no_headers_and_no_cpp_compiler() {
    installs(
        r#"
        archive=$(XDG_CACHE_HOME="$SCRATCH/cache" "$CHECKOUT/dev" dist "$BUILT" "$HERE/dist")
        mkdir prefix && tar -xf "$archive" -C prefix --strip-components 1

        hidden=()
        for folder in /usr/include/llvm-* /usr/include/c++; do hidden+=(--tmpfs "$folder"); done
        as_user "${hidden[@]}" -- shmbisect demo
        for llvm in 16 19 22; do
            test "$(as_user "${hidden[@]}" -- shmbisect config --plugin clang-$llvm)" \
                -ef "prefix/lib/shmbisect/llvm-$llvm/libshmbisect-llvm.so"
        done
        test -s prefix/lib/shmbisect/llvm-23/libshmbisect-llvm.so

        grep -q '^\.TH shmbisect 1' prefix/share/man/man1/shmbisect.1
        grep -q 'build' prefix/share/man/man1/shmbisect-run.1
        test -s prefix/share/zsh/site-functions/_shmbisect
        test -s prefix/share/fish/vendor_completions.d/shmbisect.fish
        source prefix/share/bash-completion/completions/shmbisect.bash
        COMP_WORDS=(shmbisect dem) COMP_CWORD=1
        _shmbisect shmbisect dem shmbisect
        test "${COMPREPLY[*]}" = demo

        printf '#include <shmbisect.h>\nint main(void) { shmbisect_close(0); }\n' > client.c
        for library in libshmbisect.a libshmbisect.so; do
            cc -Werror -Iprefix/include client.c "prefix/lib/$library" -o client
            LD_LIBRARY_PATH=prefix/lib ./client
        done
        "#,
    );
}
