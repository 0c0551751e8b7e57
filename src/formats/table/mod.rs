//! Tables, be they CSV, Parquet or lines of JSON. The names of the columns say what a row is.

mod columns;
mod csv;
mod json;
mod parquet;
mod rows;
mod scale;

use std::sync::Arc;

use anyhow::Result;

pub use self::columns::canonical_name;
use self::columns::{Columns, Kind, Role};
pub use self::csv::CsvReader;
pub use self::json::JsonReader;
pub use self::parquet::read_parquet;
use self::scale::Scale;
use super::pipeline::{Event, Place, Sink};
use super::{Reading, Side};

/// The rows of one job. The first job's are the sample that scores are checked on, and the rows of
/// one position are put together only within a job.
const JOB_ROWS: usize = 4096;
const JOB_BYTES: usize = 1 << 19;

pub struct Row {
    place: Place,
    /// Those that are read, and are not empty.
    cells: Vec<(Role, String)>,
}

impl Row {
    fn get(&self, wanted: Role) -> &str {
        self.cells.iter().find(|(role, _)| *role == wanted).map_or("", |(_, cell)| cell)
    }
}

/// Gathers the rows of one table into jobs.
struct Table {
    format: &'static str,
    columns: Arc<Columns>,
    /// Whose side the format itself says that scores are from.
    known_side: Option<Side>,
    scale: Scale,
    described: Option<Reading>,
    rows: Vec<Row>,
    bytes: usize,
}

impl Table {
    fn new(format: &'static str, columns: Columns) -> Self {
        let (columns, scale) = (Arc::new(columns), Scale::default());
        Self {
            format,
            columns,
            known_side: None,
            scale,
            described: None,
            rows: Vec::new(),
            bytes: 0,
        }
    }

    /// Takes a row's cells, each with the number of its column.
    fn push(
        &mut self,
        place: Place,
        cells: impl Iterator<Item = (usize, String)>,
        sink: &mut Sink,
    ) -> Result<()> {
        let read = |(column, cell): (usize, String)| {
            Some((self.columns.role_at(column).filter(|_| !cell.is_empty())?, cell))
        };
        let row = Row { place, cells: cells.filter_map(read).collect() };
        if row.cells.is_empty() {
            return Ok(());
        }
        let goes_on = |last: &Row| {
            self.columns.kind == Kind::Positions && last.get(Role::Fen) == row.get(Role::Fen)
        };
        let room = if self.rows.last().is_some_and(goes_on) { 2 } else { 1 };
        if self.rows.len() >= room * JOB_ROWS || self.bytes >= room * JOB_BYTES {
            self.flush(sink)?;
        }
        self.bytes += row.cells.iter().map(|(_, cell)| cell.len()).sum::<usize>();
        self.rows.push(row);
        Ok(())
    }

    fn flush(&mut self, sink: &mut Sink) -> Result<()> {
        let (columns, rows) = (Arc::clone(&self.columns), std::mem::take(&mut self.rows));
        sink.has_found_columns |= columns.is_as_hinted(sink.hints);
        let has_scores = columns.has(Role::Score) || columns.has(Role::Mate);
        // Rows that needed no answer, such as those with White to move, leave it to later ones.
        if has_scores && !self.scale.is_settled() {
            self.scale = Scale::of(&columns, &rows, self.known_side, sink.hints);
        }
        let scale = self.scale;
        let reading = Reading {
            scores: has_scores.then(|| scale.describe()),
            ..columns.describe(self.format)
        };
        if self.described.replace(reading.clone()).as_ref() != Some(&reading) {
            sink.event(Event::Reading(reading))?;
        }
        sink.push(std::mem::take(&mut self.bytes), move |output| {
            rows::parse(&rows, &columns, scale, output)
        })
    }
}
