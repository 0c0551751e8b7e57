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
    /// Scores and other parts that were left out of input that was used.
    pub left_out: BTreeMap<&'static str, u64>,
    pub inputs: Vec<InputReport>,
    pub seconds: f64,
}

/// One input, and each way in which something in it was read.
#[derive(Debug, Serialize)]
pub struct InputReport {
    pub name: String,
    pub readings: Vec<Reading>,
}

/// What a file was found to be.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Reading {
    pub format: String,
    /// Of a table: the name of the column in each role, and the columns that have none.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub columns: BTreeMap<&'static str, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unread_columns: Vec<String>,
    /// Their unit and side, and how those are known.
    pub scores: Option<String>,
}

impl Reading {
    pub(super) fn of(format: impl Into<String>) -> Self {
        Self { format: format.into(), ..Self::default() }
    }
}

impl Tally {
    /// Counts something left out on purpose.
    pub fn skip(&mut self, reason: &'static str) {
        self.skip_many(reason, 1);
    }

    pub fn skip_many(&mut self, reason: &'static str, count: u64) {
        *self.skipped.entry(reason).or_default() += count;
    }

    /// Counts something that could not be used, and says where it is.
    pub fn reject(&mut self, reason: &'static str, message: impl Display) {
        count_and_name(&mut self.skipped, reason, message);
    }

    pub(super) fn repair(&mut self, what: &'static str, message: impl Display) {
        count_and_name(&mut self.repaired, what, message);
    }

    /// Only the first case is named, since the reason is nearly always the whole file's.
    pub(super) fn leave_out(&mut self, reason: &'static str, count: u64, place: impl Display) {
        let cases = self.left_out.entry(reason).or_insert_with(|| {
            warn(format_args!("{place}: left out a {reason}"));
            0
        });
        *cases += count;
    }

    /// Adds to the report on the present input. The files of an archive are mostly alike.
    pub(super) fn describe(&mut self, reading: Reading) {
        if let Some(InputReport { readings, .. }) = self.inputs.last_mut()
            && readings.len() < NAMED_CASES as usize
            && !readings.contains(&reading)
        {
            readings.push(reading);
        }
    }

    /// A line for each thing that was skipped or mended.
    pub fn remarks(&self) -> Vec<String> {
        let duplicates = (self.duplicates > 0).then_some((&"duplicate position", &self.duplicates));
        let skipped = duplicates.into_iter().chain(&self.skipped).map(|entry| ("skipped", entry));
        let repaired = self.repaired.iter().map(|entry| ("mended", entry));
        let left_out = self.left_out.iter().map(|entry| ("left out", entry));
        let line = |(verb, (reason, &cases))| format!("{verb} {}: {reason}", count(cases));
        skipped.chain(repaired).chain(left_out).map(line).collect()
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
