//! Meson, autotools and compiler launchers: each is searched, and keeps nothing of ours.

use crate::support::{PLANTED, Project};

/// A planted project with no Makefile, and its compiler in `$CC` and `$CFLAGS`.
fn sources() -> Project {
    let mut project = Project::planted(1, "result");
    let flag = project.plant(19, "victim", "result");
    project
        .set("CC", "clang-19")
        .set("CFLAGS", &format!("-O2 {flag}"))
        .sh("rm Makefile");
    project
}

/// Asserts that the culprit was found, that the program is the ordinary one again, and that no
/// file names the hooks, the plugin or the output folder.
#[track_caller]
fn assert_found_and_clean(project: &Project, app: &str) {
    assert_eq!(project.culprit(), PLANTED);
    project.run(app).exits(1);
    let search = "grep -rlE 'shmbisect-hook|libshmbisect|shmbisect\\.out' \
                  --exclude-dir=shmbisect.out --exclude='*.log' --exclude='*-log.txt' .";
    assert_eq!(project.run(search).stdout, "");
}

#[test]
fn meson_with_a_shared_library_configured_inside_the_build() {
    let project = sources();
    project.write(
        "meson.build",
        "project('p', 'c', default_options: ['buildtype=plain'])\n\
         meson.get_compiler('c').has_header('stdio.h')\n\
         parts = shared_library('parts', 'victim.c')\n\
         executable('app', 'main.c', link_with: parts, link_whole: static_library('more', 'filler0.c'))\n",
    );
    project.sh(
        "shmbisect run --quick --build 'test -d build || meson setup build; ninja -C build' \
         --test build/app",
    );
    assert_found_and_clean(&project, "build/app");
    project.sh("ninja -C build").says("no work to do");
}

#[test]
fn cmake_finds_sccache_for_its_launcher_inside_the_build() {
    let project = sources();
    project.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20)\nproject(p C)\n\
         find_program(CMAKE_C_COMPILER_LAUNCHER sccache REQUIRED)\nadd_executable(app main.c victim.c)\n",
    );
    project.sh(
        "shmbisect run --quick --build 'test -d build || cmake -G Ninja -B build; ninja -C build' \
         --test build/app",
    );
    project.run("shmbisect exec -- sccache --stop-server");
    assert_found_and_clean(&project, "build/app");
}

fn autotools() -> Project {
    let project = sources();
    project
        .write(
            "configure.ac",
            "AC_INIT([p], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nLT_INIT\n\
             AC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
        )
        .write(
            "Makefile.am",
            "lib_LTLIBRARIES = libparts.la\nlibparts_la_SOURCES = victim.c filler0.c\n\
             bin_PROGRAMS = app\napp_SOURCES = main.c\napp_LDADD = libparts.la\n",
        )
        .sh("autoreconf -i");
    project
}

#[test]
#[ignore = "slow"]
fn libtool_with_both_kinds_of_library_configured_inside_the_build() {
    let mut project = autotools();
    project.set("LDFLAGS", "-fuse-ld=lld");
    project.sh(
        "shmbisect run --quick --build 'test -f Makefile || ./configure; make -j8' --test ./app",
    );
    assert_found_and_clean(&project, "./app");
}

#[test]
#[ignore = "slow"]
fn libtool_with_a_static_library_configured_before() {
    let project = autotools();
    project.sh("./configure --disable-shared && make -j8");
    let ordinary = project.contents();
    project.bisect("--quick").exits(0);
    assert_found_and_clean(&project, "./app");
    assert_eq!(project.contents(), ordinary);
}
