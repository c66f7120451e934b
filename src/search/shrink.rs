//! Finding the few items of a list for which a predicate holds.
//!
//! These searches take it that the predicate holds for the whole list, and may ask about the same
//! items twice. Items keep their order. With each question come the lists that may follow it.

use super::{
    Verdict,
    boundary::{boundary, halfway, sums},
};

/// How many items are kept before their spacing is taken as a guide to the next one.
const SPARSE: usize = 3;

/// After this many halves in a row that do not hold, [`narrow`] checks that the rest still does.
const MISSES: u32 = 4;

/// Items for which `holds` is true, and none of which can be left out.
///
/// Each round finds the shortest prefix that holds together with the items kept so far, and keeps
/// its last item. It then tests whether that item is enough, and otherwise gallops back from
/// it, so `k` items among `n` take about `k log(n/k)` questions. The empty list is asked about
/// only when every prefix has held; a lone item is otherwise taken to be needed.
pub(super) fn shrink<T: Clone, E>(
    items: &[T],
    weight: impl Fn(&T) -> u64,
    mut holds: impl FnMut(&[T], &[Vec<T>]) -> Result<bool, E>,
) -> Result<Vec<T>, E> {
    // The items before `end` hold together with `kept`, which reach to `top`.
    let (mut end, mut top, mut kept) = (items.len(), 0, Vec::new());
    let mut stride = end;
    while end > 0 {
        let up_to = |end| [&items[..end], &kept].concat();
        let start = end.saturating_sub(stride);
        if !kept.is_empty() && holds(&up_to(start), &[])? {
            (end, stride) = (start, stride * 2);
            continue;
        }
        let gap = boundary(items[start..end].iter().map(&weight), |length, next| {
            let next = Vec::from_iter(next.iter().map(|length| up_to(start + length)));
            Ok(match holds(&up_to(start + length), &next)? {
                true => Verdict::Bad,
                false => Verdict::Good,
            })
        })?;
        end = start + gap.start;
        if end == 0 && kept.is_empty() && holds(&[], &[])? {
            break;
        }
        kept.insert(0, items[end].clone());
        top = top.max(end);
        if kept.len() >= SPARSE {
            stride = (top - end) / (kept.len() - 1);
        }
    }
    // An item that was needed beside a longer prefix may not be needed any more.
    prune(kept, holds)
}

/// Like [`shrink`], for items of which most are needed. It takes it that one is.
pub(super) fn prune<T: Clone, E>(
    mut kept: Vec<T>,
    mut holds: impl FnMut(&[T], &[Vec<T>]) -> Result<bool, E>,
) -> Result<Vec<T>, E> {
    let mut next = 0;
    while kept.len() > 1 && next < kept.len() {
        let fewer = [&kept[..next], &kept[next + 1..]].concat();
        (kept, next) = if holds(&fewer, &[])? {
            (fewer, 0)
        } else {
            (kept, next + 1)
        };
    }
    Ok(kept)
}

/// The shortest stretch of items that was seen to hold by itself, in the hope that one item does.
///
/// Unlike [`shrink`], it leaves out the items that it has cleared, so the lists that it asks about
/// halve each time. That pays where a question costs in proportion to its list.
pub(super) fn narrow<T: Clone, E>(
    items: &[T],
    weight: impl Fn(&T) -> u64,
    mut holds: impl FnMut(&[T], &[Vec<T>]) -> Result<bool, E>,
) -> Result<Option<&[T]>, E> {
    let sums = sums(items.iter().map(weight));
    let first_half = |start: usize, end: usize| match end - start {
        1 => items[start..end].to_vec(),
        _ => items[start..halfway(&sums, start, end)].to_vec(),
    };
    let (mut start, mut end, mut held, mut misses) = (0, items.len(), None, 0);
    while start < end {
        if misses == MISSES || end - start == 1 {
            if !holds(&items[start..end], &[first_half(start, end)])? {
                break;
            }
            (held, misses) = (Some(&items[start..end]), 0);
            if end - start == 1 {
                break;
            }
        }
        let middle = halfway(&sums, start, end);
        let after_a_miss = match misses + 1 {
            MISSES => items[middle..end].to_vec(),
            _ => first_half(middle, end),
        };
        if holds(
            &items[start..middle],
            &[first_half(start, middle), after_a_miss],
        )? {
            (end, held, misses) = (middle, Some(&items[start..middle]), 0);
        } else {
            (start, misses) = (middle, misses + 1);
        }
    }
    Ok(held)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::search::boundary::probes;

    #[test]
    fn shrink_finds_the_items_that_are_all_needed() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let items: Vec<_> = (0..rng.usize(1..200)).collect();
            let count = rng.usize(..=items.len()) >> rng.u32(..6);
            let mut needed = rng.choose_multiple(items.clone(), count);
            needed.sort_unstable();
            let mut asked = HashSet::new();
            let Ok(kept) = shrink::<_, !>(
                &items,
                |_| 1,
                |some, _| {
                    asked.insert(some.to_vec());
                    Ok(needed.iter().all(|item| some.contains(item)))
                },
            );
            assert_eq!(kept, needed);
            let each = probes(items.len() / count.max(1)) as usize + 4;
            assert!(asked.len() <= count * each + 3 * probes(items.len()) as usize + 1);
        }
    }

    #[test]
    fn shrink_leaves_nothing_to_remove_whatever_the_predicate() {
        for seed in 0..1000 {
            let items: Vec<u64> = (0..12).collect();
            let holds = |some: &[u64]| {
                let bits = some.iter().fold(seed << 12, |bits, item| bits | 1 << item);
                some == items || (!some.is_empty() && fastrand::Rng::with_seed(bits).f32() < 0.3)
            };
            let Ok(kept) = shrink::<_, !>(&items, |_| 1, |some, _| Ok(holds(some)));
            assert!(holds(&kept));
            for index in 0..kept.len() {
                assert!(!holds(&[&kept[..index], &kept[index + 1..]].concat()));
            }
        }
    }

    #[test]
    fn narrow_asks_about_each_item_about_once() {
        let items: Vec<_> = (0..100).collect();
        for culprit in 0..100 {
            let mut asked = HashSet::new();
            let Ok(found) = narrow::<_, !>(
                &items,
                |_| 1,
                |some, _| {
                    asked.insert(some.to_vec());
                    Ok(some.contains(&culprit))
                },
            );
            assert_eq!(found, Some(&[culprit][..]));
            assert!(asked.iter().map(Vec::len).sum::<usize>() <= 110);
        }
    }

    #[test]
    fn narrow_foresees_each_question() {
        let items: Vec<_> = (0..100).collect();
        for culprit in 0..100 {
            let mut expected = vec![items[..50].to_vec()];
            let Ok(_) = narrow::<_, !>(
                &items,
                |_| 1,
                |some, next| {
                    assert!(expected.iter().any(|list| list == some), "{some:?}");
                    expected = next.to_vec();
                    Ok(some.contains(&culprit))
                },
            );
        }
    }

    #[test]
    fn narrow_gives_up_soon_after_it_parts_two_needed_items() {
        let items: Vec<_> = (0..4096).collect();
        for (pair, kept, questions) in [([3, 3000], None, 5), ([3, 1000], Some(0..1024), 7)] {
            let mut asked = 0;
            let Ok(found) = narrow::<_, !>(
                &items,
                |_| 1,
                |some, _| {
                    asked += 1;
                    Ok(pair.iter().all(|item| some.contains(item)))
                },
            );
            assert_eq!((found, asked), (kept.map(|range| &items[range]), questions));
        }
    }
}
