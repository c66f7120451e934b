//! Plans that skip GCC's optional passes at random. The search benchmark uses them too.

use shmbisect_client::gcc::passes::OPTIONAL;

/// The text of a plan file. Like a search's plans, it may skip few passes or most, on some
/// functions or on all, and may end each function's pipeline early.
pub fn random_plan(seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let share = [0.1, 0.5, 0.9][seed as usize % 3];
    let mut text = String::from("shmbisect plan 1\n");
    if random.bool() {
        let last = &OPTIONAL[random.usize(..OPTIONAL.len())];
        text += &format!("stop-after {},1\n", last.family);
    }
    for pass in OPTIONAL {
        for run in ["", "1", "2", "3", "4", "5"] {
            let functions = match random.u8(..3) {
                0 => format!("function=*{}*", random.lowercase()),
                _ => String::new(),
            };
            if random.f64() < share {
                text += &format!("skip pass={}{run} {functions}\n", pass.family);
            }
        }
    }
    text
}
