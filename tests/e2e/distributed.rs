//! Jobs that leave the build's reach: to distcc's workers, into sandboxes, to sccache's server.

use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Stdio};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::support::{PLANTED, Project, wait_for};

/// A read-only root with its own `/tmp`, `/dev/shm` and process ids.
const SANDBOX: &str = concat!(
    "bwrap --unshare-user --uid 1000 --unshare-pid --ro-bind / / --dev /dev --proc /proc \
     --tmpfs /tmp --tmpfs /var/tmp --ro-bind '",
    env!("CARGO_BIN_EXE_shmbisect"),
    "' '",
    env!("CARGO_BIN_EXE_shmbisect"),
    "' --ro-bind '",
    env!("CARGO_TARGET_TMPDIR"),
    "' '",
    env!("CARGO_TARGET_TMPDIR"),
    "'"
);

/// distccd runs only the names in this folder, each of which it then looks for on its `PATH`.
const ALLOWED_COMPILERS: &str = "--tmpfs /usr/lib/distcc \
    --symlink /usr/bin/distcc /usr/lib/distcc/shmbisect \
    --symlink /usr/bin/distcc /usr/lib/distcc/clang-16 \
    --symlink /usr/bin/distcc /usr/lib/distcc/clang-19 \
    --symlink /usr/bin/distcc /usr/lib/distcc/clang-22";

/// A server on a loopback port, which ends with the test.
struct Server {
    process: Child,
    port: u16,
}

impl Server {
    /// Runs a command that is to listen on `$PORT`.
    fn start(project: &Project, line: &str) -> Self {
        let free = TcpListener::bind("127.0.0.1:0").and_then(|socket| socket.local_addr());
        let port = free.unwrap().port();
        let mut command = project.command(line);
        command.env("PORT", port.to_string()).process_group(0);
        let process = command.stdin(Stdio::null()).spawn().unwrap();
        let server = Self { process, port };
        wait_for(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let group = Pid::from_raw(self.process.id().cast_signed());
        let _ = killpg(group, Signal::SIGKILL);
        let _ = self.process.wait();
    }
}

/// distccd servers that see neither the project nor the region, and the project that uses them.
struct Farm {
    _workers: Vec<Server>,
    project: Project,
}

impl Farm {
    /// Each worker has the given script for its `shmbisect`, or none.
    fn new(mut project: Project, scripts: [Option<&str>; 2]) -> Self {
        // The workers share the tests' plugins, so as not to build them.
        project.sh("mkdir -p \"$XDG_CACHE_HOME\" ../distcc");
        let start = |(index, script): (usize, &Option<&str>)| {
            project.write(&format!("../worker{index}/log"), "");
            if let Some(script) = script {
                let name = format!("../worker{index}/shmbisect");
                let real = env!("CARGO_BIN_EXE_shmbisect");
                project.write(&name, &format!("#!/bin/sh\nreal='{real}'\n{script}\n"));
                project.sh(&format!("chmod +x {name}"));
            }
            let line = format!(
                "exec {SANDBOX} --die-with-parent --bind \"$XDG_CACHE_HOME\" \"$XDG_CACHE_HOME\" \
                 --bind ../worker{index} /tmp/worker --chdir / {ALLOWED_COMPILERS} \
                 env PATH=/tmp/worker:/usr/bin:/bin TMPDIR=/tmp distccd --daemon --no-detach \
                 --listen 127.0.0.1 --allow 127.0.0.1 --port $PORT --jobs 8 --nice 0 \
                 --log-file /tmp/worker/log --log-level info"
            );
            Server::start(&project, &line)
        };
        let workers: Vec<_> = scripts.iter().enumerate().map(start).collect();
        let hosts = workers.iter().map(|w| format!("127.0.0.1:{}/8", w.port));
        let locks = project.path("../distcc");
        project
            .set("DISTCC_HOSTS", &Vec::from_iter(hosts).join(" "))
            .set("DISTCC_DIR", locks.to_str().unwrap());
        Self {
            _workers: workers,
            project,
        }
    }

    /// How many of each worker's jobs for `compiler` went well.
    fn compiles(&self, compiler: &str) -> [u64; 2] {
        [0, 1].map(|index| {
            let log = self.project.read(&format!("../worker{index}/log"));
            let wanted = format!("ms {compiler} ");
            let done = |line: &&str| line.contains("COMPILE_OK") && line.contains(&wanted);
            log.lines().filter(done).count() as u64
        })
    }
}

const HEALTHY: Option<&str> = Some(r#"exec "$real" "$@""#);

/// A planted project whose compiler runs behind `prefix`.
fn planted(prefix: &str, flags: &str, fillers: usize, damage: &str) -> Project {
    let mut project = Project::planted(fillers, damage);
    let flag = project.plant(19, "victim", damage);
    project.makefile(
        &format!("{prefix} clang-19"),
        &format!("-O2 {flags} {flag}"),
    );
    project
}

#[test]
fn distcc_finds_a_real_bug_as_a_local_build_does_with_the_bulk_of_compiles_remote() {
    let name = "loop-vectorize-wrapping-index";
    let case = crate::support::Case::load(name);
    let local = Project::with_case(name, 6);
    local.bisect("--quick").exits(0);

    let farm = Farm::new(Project::with_case(name, 6), [HEALTHY; 2]);
    let project = &farm.project;
    let flags = format!("{} -g -MMD", case.flags.join(" "));
    project.makefile(&format!("distcc {}", case.compiler), &flags);
    project.sh("DISTCC_FALLBACK=0 make -j8");
    let objects = project.contents();

    project.bisect("--quick").exits(0);
    let action = |project: &Project| {
        let action = &project.report()["culprits"][0]["action"];
        (project.culprit(), action["instance"].clone())
    };
    assert_eq!(action(project), action(&local));
    let remote = farm.compiles("shmbisect");
    let all = project.report()["cost"]["compiles"].as_u64().unwrap();
    assert!(remote.iter().all(|&count| count > 0), "{remote:?}");
    assert!(
        remote.iter().sum::<u64>() * 10 >= all * 9,
        "{remote:?} of {all}"
    );
    // Only the ordinary build's seven jobs went as they were.
    assert_eq!(farm.compiles(&case.compiler).iter().sum::<u64>(), 7);
    assert_eq!(project.contents(), objects);
}

#[test]
fn workers_that_die_or_lack_shmbisect_change_nothing() {
    // In turn: a good job, an answer cut short, no answer, an object that is not the one that the
    // answer describes, and the death of the server's process. The last argument is the object.
    let failing = r#"echo >> /tmp/count; for last; do :; done
        case $(($(wc -l < /tmp/count) % 5)) in
        1) exec "$real" "$@" ;;
        2) "$real" "$@" | head -c 100 ;;
        3) shift; exec clang-19 "$@" ;;
        4) "$real" "$@"; echo > "$last" ;;
        0) kill -KILL $PPID ;;
        esac"#;
    let mut farm = Farm::new(planted("distcc", "-g", 2, "result"), [Some(failing), None]);
    farm.project.set("DISTCC_BACKOFF_PERIOD", "1");
    farm.project.bisect("").exits(0);
    assert_eq!(farm.project.culprit(), PLANTED);
    assert!(
        farm.project
            .read("../worker1/log")
            .contains("COMPILE_ERROR")
    );
    farm.project.run("./app").exits(1);
}

#[test]
fn a_compiler_that_crashes_on_a_worker_is_searched_here() {
    let farm = Farm::new(planted("distcc", "", 1, "crash"), [HEALTHY; 2]);
    farm.project.sh("shmbisect run --quick --build make");
    assert_eq!(farm.project.culprit(), PLANTED);
}

#[test]
fn no_way_of_reaching_distcc_leaves_a_job_unattached() {
    let farm = Farm::new(Project::new(), [HEALTHY; 2]);
    let project = &farm.project;
    project.write("x.c", "int twice(int x) { return 2 * x; }\n");
    project.sh("mkdir masquerade && ln -s /usr/bin/distcc masquerade/clang-19");
    for (compiler, remote) in [
        ("/usr/bin/distcc /usr/bin/clang-19", 1),
        (r#"PATH="$PWD/masquerade:$PATH" clang-19"#, 1),
        (
            "CCACHE_DIR=../ccache CCACHE_PREFIX=distcc ccache clang-19",
            1,
        ),
        // The build's own settings take the place of the attached environment's.
        ("DISTCC_HOSTS=$HOSTS distcc clang-19", 1),
        (
            "DISTCC_HOSTS=$HOSTS DISTCC_DIR=$PWD/locks distcc clang-19",
            0,
        ),
        ("distcc clang-19 -x c", 0),
    ] {
        let before: u64 = farm.compiles("shmbisect").iter().sum();
        project.write("build.sh", &format!("{compiler} -O2 -c x.c\n"));
        project.sh("HOSTS=$DISTCC_HOSTS shmbisect exec -- sh build.sh");
        project.sh("shmbisect list --module x.c").says("x.c");
        // A server writes its log after it has answered.
        wait_for(|| farm.compiles("shmbisect").iter().sum::<u64>() >= before + remote);
        assert_eq!(farm.compiles("clang-19"), [0, 0], "{compiler}");
    }
}

#[test]
fn a_worker_runs_no_command_but_a_compile() {
    let project = Project::new();
    project
        .run("distcc shmbisect exec -- touch ran")
        .exits(2)
        .says("takes only jobs from shmbisect");
    assert!(!project.path("ran").exists());
}

#[test]
fn jobs_in_sandboxes_with_no_environment_report_through_the_output_folder() {
    let project = planted("sh sandbox.sh shmbisect launch", "", 2, "result");
    let path = Path::new(env!("CARGO_BIN_EXE_shmbisect")).parent().unwrap();
    let sandbox = format!(
        "exec {SANDBOX} --new-session --bind \"$PWD\" \"$PWD\" env -i PATH='{}':/usr/bin:/bin \
         PLANTED_FUNCTIONS=victim PLANTED_DAMAGE=$PLANTED_DAMAGE \"$@\"\n",
        path.display()
    );
    project.write("sandbox.sh", &sandbox).sh("make -j8");
    let ordinary = project.contents();
    project.bisect("--quick").exits(0);
    assert_eq!(project.culprit(), PLANTED);
    assert_eq!(project.contents(), ordinary);

    // A job that never ends leaves its record only in the region that such jobs share.
    project.sh(
        "PLANTED_DAMAGE=stall shmbisect run --quick --timeout 3 --clean 'make clean' \
         --build 'make victim.o'",
    );
    assert_eq!(project.culprit(), PLANTED);
}

/// The user's own sccache server, with its cache beside the project.
fn sccache_server(project: &mut Project) -> Server {
    let cache = project.path("../sccache");
    project.set("SCCACHE_DIR", cache.to_str().unwrap());
    let line = "SCCACHE_SERVER_PORT=$PORT SCCACHE_START_SERVER=1 SCCACHE_NO_DAEMON=1 exec sccache";
    let server = Server::start(project, line);
    project.set("SCCACHE_SERVER_PORT", &server.port.to_string());
    server
}

/// Stops the server that the project's attached builds started.
const STOP_OURS: &str = "shmbisect exec -- sccache --stop-server";

#[test]
fn sccache_neither_serves_a_trial_nor_keeps_one() {
    let mut project = planted("/usr/bin/sccache", "", 2, "result");
    let _server = sccache_server(&mut project);
    project.sh("make -j8");
    let requests = "sccache --show-stats | grep -E '^(Compile requests|Cache hits)  '";
    let (ordinary, before) = (project.contents(), project.sh(requests).stdout);
    project.bisect("--quick").exits(0);
    project.run(STOP_OURS).says("Stopping sccache server");
    assert_eq!(project.culprit(), PLANTED);
    assert_eq!(project.sh(requests).stdout, before);
    project.sh("make clean && make -j8");
    assert_ne!(project.sh(requests).stdout, before);
    assert_eq!(project.contents(), ordinary);
}

#[test]
fn a_server_that_the_build_names_never_serves_a_planned_object_later() {
    let mut project = planted("SCCACHE_SERVER_PORT=$(OWN_PORT) sccache", "", 0, "result");
    let server = sccache_server(&mut project);
    project.set("OWN_PORT", &server.port.to_string()).sh("make");
    let ordinary = project.contents();
    project.sh("shmbisect exec --clean 'make clean' --skip '*' -- make && ./app");
    project.sh("make clean && make");
    assert_eq!(project.contents(), ordinary);
}

#[test]
fn sccache_is_not_sent_to_a_port_that_another_program_listens_on() {
    let project = Project::new();
    let port = || -> u16 {
        let printed = project.run("shmbisect exec -- printenv SCCACHE_SERVER_PORT");
        printed.stdout.trim().parse().unwrap()
    };
    let usual = port();
    assert_eq!(port(), usual);
    let _listener = TcpListener::bind(("127.0.0.1", usual)).unwrap();
    assert_ne!(port(), usual);
}

#[test]
fn sccache_is_left_out_as_cargos_wrapper() {
    let mut project = Project::new();
    let _server = sccache_server(&mut project);
    project
        .write(
            "Cargo.toml",
            "[workspace]\n[package]\nname = 'parts'\nedition = '2024'\n",
        )
        .write(
            "src/lib.rs",
            "#[inline(never)]\npub fn twice(x: u32) -> u32 { x * 2 }\n",
        );
    project
        .set("RUSTC_WRAPPER", "/usr/bin/sccache")
        .sh("shmbisect exec -- cargo build --release && shmbisect list --actions")
        .says("twice");
    project
        .sh("sccache --show-stats")
        .says("Compile requests 0");
}

#[test]
fn a_compiler_that_hangs_under_sccaches_server_ends_with_its_build() {
    let mut project = planted("", "", 0, "stall");
    let _server = sccache_server(&mut project);
    let flag = project.plant(19, "victim", "stall");
    project.write(
        "Makefile",
        &format!("victim.o:\n\tsccache clang-19 -O2 {flag} -c victim.c\n"),
    );
    // The time limit must not go on reading sccache and clang from a cold disk.
    project.sh("sccache clang-19 -c main.c");
    project.sh("shmbisect run --quick --timeout 5 --build make");
    project.run(STOP_OURS);
    assert_eq!(project.culprit(), PLANTED);
}
