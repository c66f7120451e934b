//! Regions that are scribbled on, foreign, cut off or full.

use std::{
    assert_matches, env,
    fs::{self, File, Permissions},
    os::unix::fs::{FileExt, MetadataExt, PermissionsExt},
    path::Path,
};

use fastrand::Rng;
use shmbisect_client::{
    Client, Error, JobId, Kind, Problem, UnitHandle,
    plan::{Decision, Plan, Rule},
    region::Region,
};

use crate::support::{Trial, actions, compile, named, passes, rerun, rerun_value};

fn problem<T>(result: Result<T, Error>) -> Problem {
    match result.err() {
        Some(Error::Region { problem, .. }) => problem,
        other => panic!("{other:?}"),
    }
}

fn file_of(trial: &Trial) -> File {
    File::options()
        .read(true)
        .write(true)
        .open(&trial.path)
        .unwrap()
}

/// Spoils a region. Neither a newcomer nor one who has it open may use it then.
fn refusals(spoil: impl FnOnce(&File)) -> [Problem; 2] {
    let trial = Trial::new(&Plan::default());
    compile(&trial.open(0, "m"), 1000);
    spoil(&file_of(&trial));
    [
        problem(Region::open(&trial.path)),
        problem(trial.region.records()),
    ]
}

#[test]
fn a_cut_off_file_is_refused() {
    for len in [0, 7, 4096, 20_000, 1 << 30] {
        let refusals = refusals(|file| file.set_len(len).unwrap());
        assert_matches!(refusals, [Problem::NotARegion, Problem::NotARegion]);
    }
}

#[test]
fn another_format_is_refused() {
    let version = refusals(|file| file.write_all_at(&99u64.to_ne_bytes(), 8).unwrap());
    assert_matches!(version, [Problem::Version(99), Problem::Version(99)]);
    let magic = refusals(|file| file.write_all_at(b"\x7fELF", 0).unwrap());
    assert_matches!(magic, [Problem::NotARegion, Problem::NotARegion]);
}

#[test]
fn a_region_that_others_can_reach_is_refused() {
    let refusals = refusals(|file| {
        assert_eq!(file.metadata().unwrap().mode() & 0o777, 0o600);
        file.set_permissions(Permissions::from_mode(0o660)).unwrap();
    });
    assert_matches!(
        refusals,
        [Problem::NotPrivate(0o660), Problem::NotPrivate(0o660)]
    );
}

#[test]
fn a_changed_name_is_noticed() {
    for name in ["the module", "pass 4", "function 0"] {
        let trial = Trial::new(&Plan::default());
        compile(&trial.open(0, "the module"), 10);
        let (file, mut bytes) = (file_of(&trial), vec![0; 1 << 16]);
        file.read_exact_at(&mut bytes, 0).unwrap();
        let at = bytes
            .windows(name.len())
            .position(|text| text == name.as_bytes())
            .unwrap();
        file.write_all_at(b"X", at as u64).unwrap();
        assert_matches!(problem(trial.region.records()), Problem::Damaged);
    }
}

#[test]
fn a_changed_plan_voids_the_records_of_any_job() {
    let trial = Trial::new(&"shmbisect plan 1\nskip pass=planned\n".parse().unwrap());
    compile(&trial.open(0, "m"), 10);
    let (file, mut bytes) = (file_of(&trial), vec![0; 1 << 16]);
    file.read_exact_at(&mut bytes, 0).unwrap();
    let at = bytes.windows(7).position(|text| text == b"planned");
    assert!(trial.region.records_of(JobId(0)).is_ok());
    file.write_all_at(b"X", at.unwrap() as u64).unwrap();
    assert_matches!(problem(trial.region.records_of(JobId(0))), Problem::Damaged);
}

#[test]
fn a_handle_from_another_module_voids_the_trial() {
    let trial = Trial::new(&Plan::default());
    let pass = trial.open(0, "a").pass(Kind::Custom, "p", "");
    assert!(trial.open(0, "b").ask(pass, UnitHandle::NONE).run);
    assert_matches!(problem(trial.region.records()), Problem::Damaged);
}

#[test]
fn a_full_file_system_is_an_error() {
    let Some(folder) = rerun_value() else {
        // The second run has a tiny tmpfs, in a mount namespace of its own.
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path().to_str().unwrap();
        let script = r#"mount -t tmpfs -o size=256k tmpfs "$0" && exec "$@""#;
        let stderr = passes(&mut rerun(
            &[
                "unshare",
                "--map-root-user",
                "--mount",
                "sh",
                "-c",
                script,
                folder,
            ],
            folder,
        ));
        return assert_eq!(stderr.matches("no space left").count(), 1, "{stderr}");
    };
    let path = Path::new(&folder).join("region");
    let region = Region::create(&path, 1, &Plan::default()).unwrap();
    let client = Client::new(&region, JobId(0));
    compile(&client.open(&named("m")).unwrap(), 30_000);
    assert_matches!(problem(client.open(&named("late"))), Problem::Full);
    assert_matches!(problem(region.records()), Problem::Full);

    fs::write(Path::new(&folder).join("filler"), vec![1; 1 << 20]).unwrap_err();
    assert_matches!(
        problem(Region::create(&path, 2, &Plan::default())),
        Problem::Full
    );
    assert_eq!(
        fs::read_dir(&folder).unwrap().count(),
        2,
        "the draft was left behind"
    );
}

/// Overwrites a few of the words in use, in the ways that a stray pointer or a lost page would.
fn scribble(file: &File, rng: &mut Rng) {
    let mut bytes = vec![0; file.metadata().unwrap().blocks() as usize * 512];
    file.read_exact_at(&mut bytes, 0).unwrap();
    let words: Vec<_> = bytes
        .as_chunks()
        .0
        .iter()
        .map(|&word| u64::from_ne_bytes(word))
        .collect();
    let used: Vec<_> = (0..words.len()).filter(|&at| words[at] != 0).collect();
    for _ in 0..rng.usize(1..4) {
        let [at, other] = [(); 2].map(|()| rng.choice(&used).copied().unwrap_or(0));
        let (at, word, count) = match rng.u8(0..8) {
            0 => (at, words[at] ^ 1 << rng.u32(0..64), 1),
            1 => (at, words[at] >> 32 << 32 | other as u64, 1),
            2 => (at, words[at] << 32 >> 32 | (other as u64) << 32, 1),
            3 => (at, words[other], 1),
            4 => (at, u64::MAX, 1),
            5 => (at, 0, rng.usize(1..512)),
            6 => (at, rng.u64(..), rng.usize(1..8)),
            _ => (rng.usize(..words.len()), rng.u64(..), 1),
        };
        file.write_all_at(&word.to_ne_bytes().repeat(count), at as u64 * 8)
            .unwrap();
    }
}

/// Scribbles between a client's steps, then reads. Says whether the reader took the region.
fn fuzz(seed: u64) -> bool {
    let mut rng = Rng::with_seed(seed);
    let rule = Rule::parse(Decision::Skip, "pass=*4 instance=2").unwrap();
    let trial = Trial::new(&Plan {
        rules: vec![rule; rng.usize(0..2)],
        ..Plan::default()
    });
    let module = trial.open(1, "m");
    compile(&module, rng.usize(..200));
    module.count_transformations(
        module.ask(
            module.pass(Kind::Ir, "p", "P"),
            module.unit("loop", Some("f")),
        ),
        3,
    );

    scribble(&file_of(&trial), &mut rng);
    compile(&module, rng.usize(..200));
    module.close();
    let reopened = Region::open(&trial.path);
    if let Ok(late) =
        reopened.and_then(|region| Client::new(&region, JobId(rng.u64(..3))).open(&named("late")))
    {
        compile(&late, 20);
    }

    let _ = (trial.region.plan(), trial.region.records_of(JobId(1)));
    let records = trial.region.records();
    // Whatever is returned must have names for all its entries.
    records
        .iter()
        .flatten()
        .for_each(|record| drop(actions(record)));
    records.is_ok()
}

/// A hang, a panic or a signal fails this. `SHMBISECT_FUZZ_SEEDS` asks for a longer run.
#[test]
fn scribbles_never_hang_or_crash_anyone() {
    let Some(seeds) = rerun_value() else {
        // A second process, because each client that meets damage says so on stderr.
        let seeds = env::var("SHMBISECT_FUZZ_SEEDS").unwrap_or("1000".into());
        let limit = (120 + seeds.parse::<u64>().unwrap() / 50).to_string();
        return drop(passes(&mut rerun(&["timeout", &limit], &seeds)));
    };
    let seeds: u64 = seeds.parse().unwrap();
    let refused = (0..seeds)
        .inspect(|seed| eprintln!("seed {seed}"))
        .filter(|&seed| !fuzz(seed))
        .count() as u64;
    assert!(
        refused > seeds / 2,
        "only {refused} scribbled regions were refused"
    );
}
