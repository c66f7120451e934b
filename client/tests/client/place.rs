//! Where regions live, and when they are cleared away.

use std::{
    fs,
    os::unix::fs::{MetadataExt, symlink},
    path::Path,
    process,
};

use nix::sys::signal::{Signal, raise};
use nix::sys::statfs::{TMPFS_MAGIC, statfs};
use shmbisect_client::{
    plan::Plan,
    region::{Place, Region},
};

use crate::support::{rerun, rerun_value};

fn occupy(parent: &Path, key: &str) -> Place {
    let place = Place::claim_in(parent, key).unwrap();
    Region::create(place.path(), 1, &Plan::default()).unwrap();
    place
}

#[test]
fn a_place_is_private_exclusive_and_removed() {
    let key = format!("a test in process {}", process::id());
    let place = Place::claim(&key).unwrap();
    let path = Place::path_for(&key);
    assert_eq!(place.path(), path);
    Region::create(&path, 1, &Plan::default()).unwrap();
    assert_eq!(
        path.parent().unwrap().metadata().unwrap().mode() & 0o777,
        0o700
    );
    assert!(
        Place::claim(&key)
            .unwrap_err()
            .to_string()
            .contains("in use by another run")
    );
    drop(place);
    assert!(!path.parent().unwrap().exists());
}

#[test]
fn a_killed_run_is_cleared_away_and_a_live_one_is_not() {
    if let Some(parent) = rerun_value() {
        let place = occupy(parent.as_ref(), "dead");
        eprint!("{}", place.path().display());
        raise(Signal::SIGKILL).unwrap();
    }
    let parent = tempfile::tempdir().unwrap();
    let live = occupy(parent.path(), "live");
    let dead = rerun(&[], parent.path().to_str().unwrap())
        .output()
        .unwrap()
        .stderr;
    let dead = Path::new(str::from_utf8(&dead).unwrap());
    assert!(dead.exists());
    let _next = occupy(parent.path(), "next");
    assert!(!dead.exists() && live.path().exists());
}

#[test]
fn an_anchored_place_lasts_as_long_as_its_anchor() {
    let [parent, session] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let place = occupy(parent.path(), "by hand");
    let path = place.path().to_owned();
    place.keep_while(session.path()).unwrap();
    drop(place);
    drop(Place::claim_in(parent.path(), "by hand").unwrap());
    assert!(path.exists());
    drop(session);
    drop(occupy(parent.path(), "other"));
    assert!(!path.exists());
}

#[test]
fn a_planted_link_is_not_followed() {
    let [parent, elsewhere] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let home = occupy(parent.path(), "key")
        .path()
        .ancestors()
        .nth(2)
        .unwrap()
        .to_owned();
    fs::remove_dir(&home).unwrap();
    symlink(elsewhere.path(), &home).unwrap();
    fs::create_dir(elsewhere.path().join("precious")).unwrap();
    assert!(Place::claim_in(parent.path(), "key").is_err());
    assert!(elsewhere.path().join("precious").exists());
}

#[test]
fn claiming_and_dropping_a_killed_runs_place_removes_what_was_saved_in_it() {
    if let Some(parent) = rerun_value() {
        let place = occupy(parent.as_ref(), "key");
        let saved = place.path().with_file_name("environment");
        fs::write(&saved, "secret").unwrap();
        eprint!("{}", saved.display());
        raise(Signal::SIGKILL).unwrap();
    }
    let parent = tempfile::tempdir().unwrap();
    let killed = rerun(&[], parent.path().to_str().unwrap())
        .output()
        .unwrap();
    let saved = Path::new(str::from_utf8(&killed.stderr).unwrap());
    assert!(saved.exists());
    drop(Place::claim_in(parent.path(), "key").unwrap());
    assert!(!saved.parent().unwrap().exists());
}

#[test]
fn a_kept_place_keeps_more_than_its_region_only_in_memory() {
    for parent in [env!("CARGO_TARGET_TMPDIR"), "/dev/shm"] {
        let parent = tempfile::tempdir_in(parent).unwrap();
        let in_memory = statfs(parent.path()).unwrap().filesystem_type() == TMPFS_MAGIC;
        let place = occupy(parent.path(), "by hand");
        let region = place.path().to_owned();
        let saved = region.with_file_name("environment");
        fs::write(&saved, "secret").unwrap();
        place.keep_while(parent.path()).unwrap();
        drop(place);
        assert_eq!((region.exists(), saved.exists()), (true, in_memory));
    }
}
