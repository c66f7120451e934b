//! Nothing that a command starts outlives it, waits for a terminal, or fills the disk.

use std::collections::BTreeSet;

use nix::sys::signal::Signal;

use crate::support::{PLANTED, Project, signal, wait_for};

/// Leaves four sleepers, and adds their ids to `../pids`: a plain one, one in its own process group,
/// a daemon, and a stopped one that ignores SIGTERM.
const STRAYS: &str = r#"
: > ../new
sleeper='echo $$ >> ../new; exec sleep 600'
sh -c "$sleeper" &
timeout 600 sh -c "$sleeper" &
(setsid sh -c "$sleeper" &)
setsid sh -c 'trap "" TERM; echo $$ >> ../new; kill -STOP $$; exec sleep 600' &
until test $(wc -l < ../new) = 4; do sleep 0.01; done
cat ../new >> ../pids
"#;

/// Fails if any process in `../pids` still exists.
const NONE_LEFT: &str = "for pid in $(cat ../pids); do test ! -e /proc/$pid || exit 1; done";

fn project_with_strays() -> Project {
    let project = Project::planted(0, "result");
    project
        .write("../strays.sh", STRAYS)
        .write("../none-left.sh", NONE_LEFT)
        .write("../pids", "");
    project
}

fn strays(project: &Project) -> usize {
    project.read("../pids").lines().count()
}

#[test]
fn what_a_command_leaves_is_gone_before_the_next_one() {
    let project = project_with_strays();
    let once = |name| {
        format!(
            "sh ../none-left.sh || touch ../seen; \
             test -e ../{name} || {{ touch ../{name}; sh ../strays.sh; }}"
        )
    };
    project.sh(&format!(
        "shmbisect run --quick --clean '{}; make clean' --build '{}; make' --test '{}; ./app'",
        once("cleaned"),
        once("built"),
        once("tested")
    ));
    assert_eq!(project.culprit(), PLANTED);
    assert_eq!(strays(&project), 12);
    project.sh("sh ../none-left.sh && test ! -e ../seen");
}

#[test]
fn an_overdue_test_is_asked_to_end_even_in_its_own_process_group() {
    let project = project_with_strays();
    project.write(
        "../hang.sh",
        "trap 'echo $$ >> ../asked; exit' TERM; echo $$ >> ../pids; sleep 600 & wait",
    );
    project.sh(
        "shmbisect run --quick --timeout 1 --build make --test './app || timeout 600 sh ../hang.sh'",
    );
    assert_eq!(project.culprit(), PLANTED);
    assert!(strays(&project) > 0);
    // `timeout` passes on the signal that it gets, so a script may be asked twice.
    let asked = project.read("../asked");
    let asked = BTreeSet::from_iter(asked.lines());
    for pid in project.read("../pids").lines() {
        assert!(asked.contains(pid), "{pid} is not among {asked:?}");
    }
    project.sh(NONE_LEFT);
}

#[test]
fn no_child_outlives_an_interrupted_or_killed_coordinator() {
    for ending in [Signal::SIGINT, Signal::SIGHUP, Signal::SIGKILL] {
        let project = project_with_strays();
        let run = "shmbisect run --build make --test 'sh ../strays.sh; sleep 600'";
        let mut child = project.spawn(&format!("env --default-signal=HUP {run}"));
        wait_for(|| strays(&project) == 4);
        signal(&child, ending);
        let status = child.wait().unwrap();
        if ending == Signal::SIGKILL {
            // It cannot take the lock until the last of them is gone.
            wait_for(|| project.run("shmbisect reset").code == Some(0));
        } else {
            assert_eq!(status.code(), Some(130));
        }
        project.sh(NONE_LEFT);
    }
}

#[test]
fn a_command_that_kills_its_parent_gives_no_verdict() {
    let project = project_with_strays();
    let test = "sleep 600 & echo $! > ../pid; kill -9 $PPID; wait";
    project
        .run(&format!("shmbisect run --build make --test '{test}'"))
        .exits(2)
        .says("was killed");
    let sleeper = format!("/proc/{}/cmdline", project.read("../pid").trim());
    wait_for(|| std::fs::read(&sleeper).unwrap_or_default().is_empty());
}

#[test]
fn a_test_may_signal_its_own_process_group() {
    let project = Project::planted(0, "result");
    project.sh("shmbisect run --quick --build make --test './app || kill -9 0'");
    assert_eq!(project.culprit(), PLANTED);
}

#[test]
fn a_hangup_does_not_end_a_search_under_nohup() {
    let project = Project::planted(0, "result");
    let test = "touch ../testing; until test -e ../sent; do sleep 0.01; done; ./app";
    let run = format!("nohup shmbisect run --quick --build make --test '{test}'");
    let mut child = project.spawn(&run);
    wait_for(|| project.path("../testing").exists());
    signal(&child, Signal::SIGHUP);
    project.write("../sent", "");
    assert_eq!(child.wait().unwrap().code(), Some(0));
    assert_eq!(project.culprit(), PLANTED);
}

#[test]
fn a_prompt_on_the_terminal_fails_at_once() {
    let project = Project::planted(0, "result");
    project.write(
        "../on-terminal.sh",
        ": < /dev/tty && touch ../had-terminal\n\
         shmbisect run --clean 'read password < /dev/tty' --build make --test ./app",
    );
    project
        .run("script -qec 'sh ../on-terminal.sh' /dev/null")
        .exits(2)
        .says("/dev/tty: No such device");
    assert!(project.path("../had-terminal").exists());
}

#[test]
fn a_log_keeps_the_start_and_the_end_of_a_flood() {
    let project = Project::planted(0, "result");
    project.write(
        "../flood.sh",
        "test -e ../flooded && exit; touch ../flooded\n\
         echo first words; yes $(seq 100) | head -c 100M; echo last words",
    );
    project.sh("shmbisect run --quick --build make --test 'sh ../flood.sh; ./app'");
    let log = project.read("shmbisect.out/logs/trial-001.log");
    assert!(log.len() < 10 << 20);
    for text in ["first words", "bytes of output omitted", "last words"] {
        assert!(log.contains(text), "{text}");
    }
}

/// Every other build fails, as when its jobs all start the server at once.
const RACY_BUILD: &str = "if rmdir ../lost; then exec make; fi; mkdir ../lost\n\
                          echo 'sccache: error: Timed out waiting for server startup'; exit 2";

#[test]
fn builds_share_one_sccache_server_which_ends_with_the_search() {
    let mut project = Project::planted(0, "result");
    let flag = project.plant(19, "victim", "result");
    project.makefile("sccache clang-19", &format!("-O2 {flag}"));
    // Only a server that this search started has the mark.
    project.write(
        "../servers.sh",
        "for file in $(grep -lsxz SCCACHE_START_SERVER=1 /proc/[0-9]*/environ); do\n\
         grep -qsxzF \"MARK=$MARK\" $file && echo $file | cut -d/ -f3 >> ../pids\ndone",
    );
    let (mark, cache) = (project.path(""), project.path("../sccache"));
    let port = std::net::TcpListener::bind("127.0.0.1:0").and_then(|free| free.local_addr());
    project
        .set("MARK", mark.to_str().unwrap())
        .set("SCCACHE_DIR", cache.to_str().unwrap())
        .set("SCCACHE_SERVER_PORT", &port.unwrap().port().to_string())
        .write("../build.sh", RACY_BUILD)
        .sh("shmbisect run --quick --build 'sh ../build.sh' --test 'sh ../servers.sh; ./app'");
    assert!(
        !project.report()["trials"]
            .to_string()
            .contains("untestable")
    );
    let pids = project.read("../pids");
    let first = pids.lines().next().unwrap();
    assert!(
        pids.lines().filter(|pid| *pid == first).count() > 3,
        "{pids}"
    );
    project.sh(NONE_LEFT);
}

#[test]
fn a_limit_that_forbids_the_region_is_named() {
    for (limit, build) in [
        ("ulimit -v 8000000;", "make"),
        ("", "ulimit -v 8000000; make"),
        ("ulimit -f 8000000;", "make"),
    ] {
        let option = &format!("{limit}{build}")[.."ulimit -v".len()];
        Project::planted(0, "result")
            .run(&format!(
                "{limit} shmbisect run --build '{build}' --test ./app"
            ))
            .exits(2)
            .says(&format!("raise or remove the `{option}`"));
    }
}
