//! What a pass over users' files kept and skipped, and why.

use std::collections::BTreeMap;
use std::fmt::Display;

use serde::Serialize;

use crate::support::progress::{count, warn};

/// How many cases of one kind are named before the rest are only counted.
const NAMED_CASES: u64 = 10;

#[derive(Debug, Default, Serialize)]
pub struct Tally {
    /// Games and puzzles read.
    pub games: u64,
    /// Positions written.
    pub positions: u64,
    pub duplicates: u64,
    pub skipped: BTreeMap<&'static str, u64>,
    /// Input that was used after mending.
    pub repaired: BTreeMap<&'static str, u64>,
    pub seconds: f64,
}

impl Tally {
    /// Counts something left out on purpose.
    pub fn skip(&mut self, reason: &'static str) {
        *self.skipped.entry(reason).or_default() += 1;
    }

    /// Counts something that could not be used, and says where it is.
    pub fn reject(&mut self, reason: &'static str, message: impl Display) {
        count_and_name(&mut self.skipped, reason, message);
    }

    pub(super) fn repair(&mut self, what: &'static str, message: impl Display) {
        count_and_name(&mut self.repaired, what, message);
    }

    /// A line for each thing that was skipped or mended.
    pub fn remarks(&self) -> Vec<String> {
        let duplicates = (self.duplicates > 0).then_some((&"duplicate position", &self.duplicates));
        let skipped = duplicates.into_iter().chain(&self.skipped).map(|entry| ("skipped", entry));
        let repaired = self.repaired.iter().map(|entry| ("mended", entry));
        let line = |(verb, (reason, &cases))| format!("{verb} {}: {reason}", count(cases));
        skipped.chain(repaired).map(line).collect()
    }

    /// The error for a job that found nothing to use.
    pub fn nothing_found(&self, what: &str) -> anyhow::Error {
        match self.remarks().join("; ") {
            remarks if remarks.is_empty() => anyhow::anyhow!("the input holds no {what}"),
            remarks => anyhow::anyhow!("the input holds no usable {what} ({remarks})"),
        }
    }
}

fn count_and_name(
    counts: &mut BTreeMap<&'static str, u64>,
    kind: &'static str,
    text: impl Display,
) {
    let cases = counts.entry(kind).or_default();
    *cases += 1;
    if *cases <= NAMED_CASES {
        warn(text);
    } else if *cases == NAMED_CASES + 1 {
        warn(format_args!("further cases of \"{kind}\" are counted but not named"));
    }
}
