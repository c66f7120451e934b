//! Binary search by weight, stepping around points that cannot be tested.

use std::ops::Range;

use super::Verdict;

/// How many probes in a row may land between untestable points, and be untestable too, before the
/// stretch is taken to be untestable throughout.
const PATIENCE: u32 = 4;

/// Finds where prefixes of a list turn from good to bad. `probe(n, next)` judges the first `n`
/// items, and is told which lengths may be asked about next.
///
/// The empty prefix is taken to be good and the whole list to be bad: neither is probed. Returns
/// the items between the two sides. That is one item, unless the prefixes that part them are
/// untestable, or the list is empty.
pub(super) fn boundary<E>(
    weights: impl IntoIterator<Item = u64>,
    mut probe: impl FnMut(usize, &[usize]) -> Result<Verdict, E>,
) -> Result<Range<usize>, E> {
    let sums = sums(weights);
    // The good side, the untestable points in order, and the bad side.
    let mut points = vec![0, sums.len() - 1];
    let mut misses = 0;
    loop {
        let last = points.len() - 1;
        let at_edge = |gap| gap == 0 || gap + 1 == last;
        let widest = (0..last)
            .filter(|&gap| points[gap + 1] - points[gap] > 1)
            .filter(|&gap| misses < PATIENCE || at_edge(gap))
            .max_by_key(|&gap| sums[points[gap + 1]] - sums[points[gap]]);
        let Some(gap) = widest else {
            return Ok(points[0]..points[last]);
        };
        let point = halfway(&sums, points[gap], points[gap + 1]);
        let sides = [(points[gap], point), (point, points[gap + 1])];
        let next = sides.into_iter().filter(|(low, high)| high - low > 1);
        let next = Vec::from_iter(next.map(|(low, high)| halfway(&sums, low, high)));
        let verdict = probe(point, &next)?;
        if !at_edge(gap) {
            misses = if verdict == Verdict::Untestable {
                misses + 1
            } else {
                0
            };
        }
        points.insert(gap + 1, point);
        match verdict {
            Verdict::Good => drop(points.drain(..=gap)),
            Verdict::Bad => points.truncate(gap + 2),
            Verdict::Untestable => {}
        }
    }
}

/// The weight of each prefix, from the empty one on.
pub(super) fn sums(weights: impl IntoIterator<Item = u64>) -> Vec<u64> {
    let mut sums = vec![0];
    for weight in weights {
        sums.push(sums[sums.len() - 1] + weight);
    }
    sums
}

/// The point strictly between `low` and `high` that parts their weight most evenly.
pub(super) fn halfway(sums: &[u64], low: usize, high: usize) -> usize {
    let middle = sums[low].midpoint(sums[high]);
    let above = low + sums[low..high].partition_point(|&sum| sum <= middle);
    let closer_below = middle - sums[above - 1] < sums[above] - middle;
    (above - usize::from(closer_below)).clamp(low + 1, high - 1)
}

/// About how many probes a list of this length takes.
pub(super) fn probes(items: usize) -> u32 {
    items.next_power_of_two().ilog2()
}

#[cfg(test)]
mod tests {

    use super::*;

    /// The boundary and the probes made, when item `culprit` turns prefixes bad.
    fn run(weights: &[u64], culprit: usize, hole: impl Fn(usize) -> bool) -> (Range<usize>, u32) {
        let (mut seen, mut expected) = (Vec::new(), None::<Vec<usize>>);
        let Ok(found) = boundary::<!>(weights.iter().copied(), |n, next| {
            assert!(
                expected
                    .as_ref()
                    .is_none_or(|expected| expected.contains(&n))
            );
            expected = (!hole(n) && (expected.is_some() || seen.is_empty())).then(|| next.to_vec());
            assert!(0 < n && n < weights.len() && !seen.contains(&n));
            seen.push(n);
            Ok(match n {
                _ if hole(n) => Verdict::Untestable,
                _ if n > culprit => Verdict::Bad,
                _ => Verdict::Good,
            })
        });
        (found, seen.len() as u32)
    }

    #[test]
    fn equal_weights_take_the_logarithm() {
        for length in 1..70 {
            for culprit in 0..length {
                let (found, count) = run(&vec![1; length], culprit, |_| false);
                assert_eq!(found, culprit..culprit + 1);
                assert!(count <= probes(length), "{count} for {culprit} of {length}");
            }
        }
    }

    #[test]
    fn heavy_items_are_found_sooner() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let weights: Vec<_> = (0..rng.usize(1..100))
                .map(|_| 1 << rng.u32(0..12))
                .collect();
            let culprit = rng.usize(..weights.len());
            let (found, count) = run(&weights, culprit, |_| false);
            assert_eq!(found, culprit..culprit + 1);
            let share = weights.iter().sum::<u64>() as f64 / weights[culprit] as f64;
            assert!(
                f64::from(count) <= share.log2() + 3.0,
                "{weights:?} {culprit}"
            );
        }
    }

    #[test]
    fn an_untestable_stretch_matters_only_at_the_boundary() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..2000 {
            let (culprit, start) = (rng.usize(..1000), rng.usize(1..1000));
            let hole = start..rng.usize(start..1000) + 1;
            let (found, count) = run(&[1; 1000], culprit, |n| hole.contains(&n));
            if hole.contains(&culprit) || hole.contains(&(culprit + 1)) {
                assert_eq!(found, hole.start - 1..hole.end);
            } else {
                assert_eq!(found, culprit..culprit + 1);
            }
            assert!(count <= 2 * probes(1000) + PATIENCE);
        }
    }

    #[test]
    fn scattered_untestable_points_never_lose_the_culprit() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..2000 {
            let holes: Vec<_> = (0..200).map(|_| rng.f32() < 0.4).collect();
            let culprit = rng.usize(..200);
            assert!(run(&[1; 200], culprit, |n| holes[n]).0.contains(&culprit));
        }
    }
}
