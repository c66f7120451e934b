//! The numbers of the passes that run, and the options that say so.

use shmbisect_client::plan::{Decision, Plan, Rule};
use shmbisect_client::{BACK_END, LEVEL};

/// LLVM counts in an `int`.
const END: u32 = i32::MAX as u32;

/// Ascending stretches of numbers, each with its first and last.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PassNumbers(Vec<(u32, u32)>);

impl PassNumbers {
    pub fn first(count: u32) -> Self {
        Self(Vec::from_iter((count > 0).then_some((1, count))))
    }

    pub fn all() -> Self {
        Self::first(END)
    }

    /// Those of `decisions`, numbered from 1, and all after them if `rest`.
    pub fn of(decisions: &[bool], rest: bool) -> Self {
        let mut stretches = Vec::<(u32, u32)>::new();
        let chosen = (1..).zip(decisions).filter(|(_, run)| **run);
        let tail = rest.then_some((decisions.len() as u32 + 1, END));
        for (first, last) in chosen.map(|(number, _)| (number, number)).chain(tail) {
            match stretches.last_mut() {
                Some(stretch) if stretch.1 + 1 == first => stretch.1 = last,
                _ => stretches.push((first, last)),
            }
        }
        Self(stretches)
    }

    /// The last number, if they are all those up to it.
    pub fn limit(&self) -> Option<u32> {
        match self.0[..] {
            [] => Some(0),
            [(1, last)] => Some(last),
            _ => None,
        }
    }

    /// The same without any number after its first gap.
    pub fn until_gap(&self) -> Self {
        let first = self.0.first().filter(|(first, _)| *first == 1);
        Self(Vec::from_iter(first.copied()))
    }

    pub fn option(&self) -> String {
        match self.limit() {
            Some(END) => "-opt-bisect-limit=-1".into(),
            Some(limit) => format!("-opt-bisect-limit={limit}"),
            None => {
                let stretches = self.0.iter().map(|&(first, last)| match first == last {
                    true => first.to_string(),
                    false => format!("{first}-{last}"),
                });
                format!("-opt-bisect={}", Vec::from_iter(stretches).join(","))
            }
        }
    }
}

/// How many passes a module's plan runs, if it names each one, as the search's prefixes do.
pub fn listed(plan: &Plan) -> Option<u32> {
    let count = |rule: &Rule| {
        let (pass, instances) = (rule.pass.as_ref()?, rule.instances.as_ref()?);
        // These two are chosen by other flags, and have no number.
        let is_unlogged = [BACK_END, LEVEL].contains(&pass.text());
        (rule.decision == Decision::Run && pass.is_exact() && rule.unit.as_ref()?.is_exact()).then(
            || {
                if is_unlogged {
                    0
                } else {
                    u32::try_from(instances.clone().count()).unwrap_or(END)
                }
            },
        )
    };
    let mut counts = plan.rules.iter().map(count);
    let total = counts.try_fold(0, |sum: u32, count| sum.checked_add(count?));
    total.filter(|&total| total < END && plan.default == Decision::Skip)
}

#[test]
fn the_shortest_option_is_chosen() {
    for (decisions, rest, option) in [
        (&[false, false][..], false, "-opt-bisect-limit=0"),
        (&[true, true, false], false, "-opt-bisect-limit=2"),
        (&[true, true], true, "-opt-bisect-limit=-1"),
        (
            &[false, true, false, true, true],
            false,
            "-opt-bisect=2,4-5",
        ),
        (&[true, false], true, "-opt-bisect=1,3-2147483647"),
    ] {
        assert_eq!(PassNumbers::of(decisions, rest).option(), option);
    }
}
