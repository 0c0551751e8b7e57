//! Results on standard output.

use std::io::{Write, stdout};
use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use super::options::Global;
use crate::formats::{Reading, Tally};
use crate::support::progress::note;
use crate::support::text::printable;

/// Prints `result` as JSON if that was asked for, and otherwise as `lines`.
pub fn print(global: &Global, result: &impl Serialize, lines: Vec<String>) -> Result<()> {
    let text =
        if global.json { serde_json::to_string(result)? } else { printable(&lines.join("\n")) };
    Ok(writeln!(stdout(), "{text}")?)
}

/// A headline, and under it what was skipped and why.
pub fn with_remarks(headline: String, tally: &Tally) -> Vec<String> {
    [headline]
        .into_iter()
        .chain(tally.remarks().iter().map(|remark| format!("  {remark}")))
        .collect()
}

/// How a file was read, a line for each thing.
pub fn describe_reading(
    Reading { format, columns, unread_columns, scores }: &Reading,
) -> Vec<String> {
    let roles: Vec<_> = columns.iter().map(|(role, name)| format!("{role}={name}")).collect();
    let parts = [
        Some(format.clone()),
        (!roles.is_empty()).then(|| format!("columns: {}", roles.join(", "))),
        (!unread_columns.is_empty()).then(|| {
            format!("not read: {} (--column ROLE=NAME reads one)", unread_columns.join(", "))
        }),
        scores.as_ref().map(|scores| format!("scores: {scores}")),
    ];
    parts.into_iter().flatten().collect()
}

/// What was decided about each table, once for tables that are alike.
pub fn describe_tables(tally: &Tally) -> Vec<String> {
    let (mut seen, mut lines) = (Vec::new(), Vec::new());
    for input in &tally.inputs {
        for reading in input
            .readings
            .iter()
            .filter(|reading| !reading.columns.is_empty() && !reading.format.ends_with("puzzles"))
        {
            if !seen.contains(&reading) {
                seen.push(reading);
                lines.push(format!(
                    "  {}: {}",
                    input.name,
                    describe_reading(reading).join("\n    ")
                ));
            }
        }
    }
    lines
}

/// Names the command that usually comes next.
pub fn suggest(global: &Global, command: &str) {
    if !global.json {
        note(format_args!("Next: chessformer {command}"));
    }
}

/// A path as it can be typed into a shell.
pub fn quoted(path: &Path) -> String {
    let text = path.display().to_string();
    shlex::try_quote(&text).map_or(text.clone(), Into::into)
}
