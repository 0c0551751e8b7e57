//! The reports on several players, side by side.

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use crate::cli::options::Global;
use crate::cli::output::print;

/// Rows under a header, in columns.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = Vec<String>>,
) -> Vec<String> {
    let rows = Vec::from_iter([header.map(String::from).to_vec()].into_iter().chain(rows));
    let width = |at: usize| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0);
    let line = |row: &Vec<String>| {
        let cells = row.iter().enumerate().map(|(at, cell)| format!("{cell:<0$}  ", width(at)));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

/// One report stands alone, and several are a list.
pub fn print_all(global: &Global, reports: &[impl Serialize], lines: Vec<String>) -> Result<()> {
    match reports {
        [report] => print(global, report, lines),
        _ => print(global, &json!({"players": reports}), lines),
    }
}
