//! Results on standard output.

use std::io::{Write, stdout};
use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use super::options::Global;
use crate::formats::Tally;
use crate::support::progress::note;

/// Prints `result` as JSON if that was asked for, and otherwise as `lines`.
pub fn print(global: &Global, result: &impl Serialize, lines: Vec<String>) -> Result<()> {
    let text = if global.json { serde_json::to_string(result)? } else { lines.join("\n") };
    Ok(writeln!(stdout(), "{text}")?)
}

/// A headline, and under it what was skipped and why.
pub fn with_remarks(headline: String, tally: &Tally) -> Vec<String> {
    [headline]
        .into_iter()
        .chain(tally.remarks().iter().map(|remark| format!("  {remark}")))
        .collect()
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
