//! Parses a log with `regex`, and takes the result through JSON and back.

use regex::Regex;
use serde_json::{Value, json};

fn main() {
    let log: String = (1..=200)
        .map(|i| format!("GET /item/{i} took {}ms\n", i % 10))
        .collect();
    let line = Regex::new(r"(?m)^([A-Z]+) (\S+) took (\d+)ms$").unwrap();
    let requests: Value = line
        .captures_iter(&log)
        .map(|c| json!({ "path": &c[2], "ms": c[3].parse::<u64>().unwrap() }))
        .collect();

    let parsed: Vec<Value> = serde_json::from_str(&requests.to_string()).unwrap();
    let total: u64 = parsed.iter().map(|r| r["ms"].as_u64().unwrap()).sum();
    assert_eq!((parsed.len(), total), (200, 900));
    assert_eq!(parsed[41]["path"], "/item/42");
}
