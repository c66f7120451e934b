use std::ops::RangeInclusive;

use proptest::{option, prelude::*, test_runner::RngSeed};

use super::{
    Decision::{Run, Skip},
    *,
};
use crate::{Kind, MODULE_UNIT, ModuleId, ModuleInfo, Pass, Unit};

fn plan(lines: &str) -> Plan {
    format!("shmbisect plan 1\n{lines}").parse().unwrap()
}

fn module(id: u64, name: &str) -> ModuleInfo {
    ModuleInfo {
        id: ModuleId(id),
        name: name.into(),
        stage: "a".into(),
        ..ModuleInfo::default()
    }
}

fn pass(name: &str) -> Pass {
    Pass {
        kind: Kind::Ir,
        name: name.into(),
        alias: format!("{name}b"),
    }
}

fn unit(name: &str) -> Unit {
    Unit {
        name: name.into(),
        function: (name != MODULE_UNIT).then(|| name.into()),
    }
}

/// Plans whose names come from the regular expression `names`.
fn plans(names: &'static str) -> impl Strategy<Value = Plan> {
    let decision = || prop_oneof![Just(Run), Just(Skip)];
    let pattern = |names: &'static str| {
        (names, any::<bool>()).prop_map(|(name, glob): (String, _)| match glob {
            true => Pattern::glob(&name),
            false => Pattern::exact(&name),
        })
    };
    let name = move || option::weighted(0.3, pattern(names));
    let range = |likelihood| {
        let length = prop_oneof![Just(0), Just(1), Just(u32::MAX)];
        let range = (1..4u32, length).prop_map(|(start, n)| start..=start.saturating_add(n));
        option::weighted(likelihood, range)
    };
    let id = option::of((0..3u64).prop_map(ModuleId));
    let kind = option::weighted(0.2, prop::sample::select(Kind::ALL.to_vec()));
    let rule = (
        decision(),
        id,
        kind,
        [(); 5].map(|()| name()),
        range(0.5),
        range(0.2),
    )
        .prop_map(
            |(
                decision,
                module_id,
                kind,
                [module, stage, function, unit, pass],
                instances,
                transformations,
            )| {
                Rule {
                    decision,
                    module_id,
                    module,
                    stage,
                    kind,
                    function,
                    unit,
                    pass,
                    instances,
                    transformations,
                }
            },
        );
    let edge = || {
        let side = prop_oneof![Just(Side::Before), Just(Side::After)];
        let bound = (pattern(names), 1..4u32).prop_map(|(pass, instance)| Bound { pass, instance });
        option::of((
            side,
            bound.prop_filter("named", |b| !b.pass.text().is_empty()),
        ))
    };
    (
        decision(),
        prop::collection::vec(rule, 0..12),
        edge(),
        edge(),
    )
        .prop_map(|(default, rules, start, stop)| {
            let mut plan = Plan {
                default,
                rules,
                ..Plan::default()
            };
            plan.window.start = start;
            plan.window.stop = stop;
            plan
        })
}

const ANY_NAME: &str = r#"(?s)(.|[ "'\\#=,*?\n\r\u{feff}]){0,6}"#;

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 128,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_plan_survives_text_and_bytes(plan in plans(ANY_NAME)) {
        prop_assert_eq!(&plan.to_string().parse::<Plan>()?, &plan);
        prop_assert_eq!(&Plan::decode(&plan.encode())?, &plan);
    }

    #[test]
    fn the_index_agrees_with_trying_every_rule(mut plan in plans("[ab*?]{1,2}")) {
        plan.window = Window::default();
        let module = module(1, "a");
        let narrowed = ModulePlan::decode(&plan.encode(), &module)?;
        prop_assert_eq!(narrowed.digest(), ModulePlan::new(&plan, &module).digest());
        for (name, instance) in ["a", "b", "ab", "*"].into_iter().flat_map(|n| [(n, 1), (n, 2), (n, 4)]) {
            let (pass, unit) = (pass(name), unit(&name[..1]));
            let latest_first = || plan.rules.iter().rev().filter(|rule| {
                rule.matches_module(&module) && rule.matches_action(&pass, &unit, instance)
            });
            let deciding = latest_first().find(|rule| rule.transformations.is_none());
            let expected = deciding.map_or(plan.default, |rule| rule.decision);
            prop_assert_eq!(narrowed.decide(&pass, &unit, instance), expected);

            let skipped = narrowed.skipped_transformations(&pass, &unit, instance);
            for number in (1..6).filter(|_| expected == Run) {
                let covers = |range: &RangeInclusive<u32>| range.contains(&number);
                let rule = latest_first().find(|r| r.transformations.as_ref().is_none_or(covers));
                let expected = rule.is_some_and(|r| r.transformations.is_some() && r.decision == Skip);
                prop_assert_eq!(skipped.iter().any(covers), expected);
            }
        }
    }

    #[test]
    fn the_sieve_agrees_with_the_index(parts in prop::collection::vec(plans("[ab*?]{1,2}"), 1..16)) {
        let rules = parts.iter().flat_map(|part| &part.rules).cloned().map(Rule::within_module);
        let rules = rules.filter(|rule| *rule != Rule::all(rule.decision)).collect();
        let narrowed = ModulePlan::new(&Plan { rules, ..Plan::default() }, &module(1, "a"));
        let Some((sieve, default)) = narrowed.sieve() else { return Ok(()) };
        let names = ["a", "b", "ab", "ccc"];
        for (pass, unit) in names.into_iter().flat_map(|p| names.map(|u| (pass(p), unit(u)))) {
            let both = sieve.pass_mask(&pass).unwrap() & sieve.unit_mask(&unit);
            for instance in 0..5 {
                match sieve.decide(both, instance, default) {
                    Some(decision) => prop_assert_eq!(decision, narrowed.decide(&pass, &unit, instance)),
                    None => prop_assert!(parts.iter().map(|part| part.rules.len()).sum::<usize>() > 31),
                }
            }
        }
    }

    #[test]
    fn damaged_bytes_never_panic(plan in plans("[ab*]"), at: prop::sample::Index, byte: u8) {
        let mut bytes = plan.encode();
        let at = at.index(bytes.len());
        prop_assert!(Plan::decode(&bytes[..at]).is_err());
        bytes[at] = byte;
        if let Ok(plan) = ModulePlan::decode(&bytes, &module(1, "a")) {
            plan.decide(&pass("a"), &unit("a"), 1);
        }
    }
}

#[test]
fn a_digest_depends_only_on_what_reaches_the_module() {
    let narrowed = |lines| ModulePlan::new(&plan(lines), &module(1, "a.c"));
    let same = |a, b| narrowed(a).digest() == narrowed(b).digest();
    assert!(same(
        "",
        "skip id=0000000000000002\nskip module=b.c pass=gvn"
    ));
    assert!(same(
        "",
        "default skip\nskip pass=gvn\nrun module=*.c\nrun pass=dse"
    ));
    assert!(same(
        "default skip",
        "stop-after gvn\nskip id=0000000000000001"
    ));
    assert!(!same("", "skip pass=gvn"));
    assert!(!same("", "stop-after gvn"));
    assert_eq!(narrowed("skip module=a.c").uniform(), Some(Skip));
    assert_eq!(narrowed("skip module=b.c").uniform(), Some(Run));
    assert_eq!(narrowed("skip transformation=1").uniform(), None);
}

#[test]
fn a_window_follows_each_function() {
    let pipeline = "x f 1,y f 1,x g 1,m [module] 1,y g 1,x f 2,x g 2,n [module] 1";
    let runs = |lines| -> String {
        let plan = ModulePlan::new(&plan(lines), &module(1, "a.c"));
        let decide = |action: &str| {
            let words: Vec<_> = action.split(' ').collect();
            match plan.decide(&pass(words[0]), &unit(words[1]), words[2].parse().unwrap()) {
                Run => '#',
                Skip => '.',
            }
        };
        pipeline.split(',').map(decide).collect()
    };
    assert_eq!(runs("stop-after y"), "###.#...");
    assert_eq!(runs("stop-before x,2"), "#####...");
    assert_eq!(runs("stop-after m"), "####....");
    assert_eq!(runs("start-before m"), "...#####");
    assert_eq!(runs("start-after x,0\nstop-before xb,2"), ".#.##...");
    assert_eq!(
        runs("stop-after m\nskip function=f\nrun pass=n"),
        "..##...."
    );
}

#[test]
fn text_may_be_typed_loosely() {
    let typed = "\u{feff}# why\r\n\r\n SHMBISECT  Plan 1\r\nDefault SKIP # rest\r\n\t\
                 Keep Pass = gvn, Function='a b'  KIND=IR instance=2-\r\nSTOP-AFTER dse, 3";
    let tidy = "shmbisect plan 1\ndefault skip\nstop-after dse,3\n\
                run kind=ir function=\"a b\" pass=gvn instance=2-\n";
    assert_eq!(typed.parse::<Plan>().unwrap().to_string(), tidy);
}

#[test]
fn errors_name_the_line_and_the_cause() {
    for (line, cause) in [
        ("skpi pass=gvn", "expected run, skip"),
        ("pass=gvn", "expected `run` or `skip`"),
        ("skip gvn", "expected FIELD=VALUE"),
        ("skip pas=gvn", "unknown field `pas`"),
        ("skip pass=a pass=b", "pass is given twice"),
        ("skip pass= function=f", "pass has no value"),
        ("skip pass=", "pass has no value"),
        ("skip pass=\"gvn", "closing \" is missing"),
        ("skip module=src\\a.c", "a backslash"),
        ("skip pass=a*\\*", "mixes wildcards"),
        ("skip instance=3-2", "a number or a range"),
        ("skip id=12", "16 hexadecimal digits"),
        ("skip transformation=0", "count from 1"),
        ("start-before gvn", "the start is given twice"),
        ("default off", "`default run` or `default skip`"),
    ] {
        let text = format!("shmbisect plan 1\nstart-after sroa\n\n{line}");
        let error = text.parse::<Plan>().unwrap_err().to_string();
        assert!(
            error.starts_with("line 4: ") && error.contains(cause),
            "{line}: {error}"
        );
    }
    for (text, cause) in [
        ("", "empty"),
        ("skip", "begins with"),
        ("shmbisect plan 2", "not version"),
    ] {
        assert!(
            text.parse::<Plan>()
                .unwrap_err()
                .to_string()
                .contains(cause)
        );
    }
}

#[test]
fn an_endless_file_is_refused() {
    let error = Plan::load("/dev/zero").unwrap_err().to_string();
    assert_eq!(
        error,
        "plan file /dev/zero: larger than the limit of 64 MiB"
    );
}

#[test]
fn inlining_decisions_travel_with_the_plan() {
    let lines = "inlining Module NeverInline Line\nskip pass=gvn\n\
                 Inlining remark: 'g' inlined into 'f' at callsite f:2;\n";
    let replaying = plan(lines);
    assert_eq!(replaying.to_string().parse::<Plan>().unwrap(), replaying);

    let module = module(1, "a.c");
    let narrowed = ModulePlan::decode(&replaying.encode(), &module).unwrap();
    assert_eq!(narrowed.inlining().unwrap().remarks[0].callee, "g");
    assert_ne!(
        narrowed.digest(),
        ModulePlan::new(&plan("skip pass=gvn"), &module).digest()
    );

    let damaged = format!("shmbisect plan 1\n{lines}inlining 'g' inlined into");
    assert!(
        damaged
            .parse::<Plan>()
            .unwrap_err()
            .to_string()
            .starts_with("line 5: ")
    );
}
