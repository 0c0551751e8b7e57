//! Lines of JSON: our labels, the Lichess evaluation database, ChessBench's, or the rows of a table.

use anyhow::Result;
use serde_json::{Map, Value};

use super::Table;
use super::columns::{Columns, is_score_name};
use crate::chess::{Label, Score};
use crate::formats::labels::by_move;
use crate::formats::move_scores::MoveScores;
use crate::formats::pipeline::{Event, Output, Place, Sink};
use crate::formats::text::{LineReader, is_blank};
use crate::formats::{Annotation, Grades, Hints, Item, Rejection, Side, Unit, epd, evaluations};

/// Far more than any table has.
const MAX_COLUMNS: usize = 1000;

type Object = Map<String, Value>;

/// The formats whose lines are more than a row.
#[derive(Clone, Copy, PartialEq)]
enum Nested {
    Labels,
    Evaluations,
    Chances,
}

#[derive(Default)]
pub struct JsonReader {
    last_nested: Option<Nested>,
    table: Option<Table>,
}

/// Without the brackets and commas of an array that has an object on each line.
fn bare(line: &str) -> &str {
    line.trim_start_matches(['[', ' ']).trim_end_matches([',', ']', ' '])
}

impl JsonReader {
    pub fn recognise(line: &str, hints: &Hints) -> Option<Self> {
        let line = Some(bare(line)).filter(|line| line.starts_with('{'))?;
        let keys =
            || Some(serde_json::from_str::<Object>(line).ok()?.keys().cloned().collect::<Vec<_>>());
        (line.contains("\"fen\"") || Columns::named(&keys()?, hints).is_some()).then(Self::default)
    }

    fn classify(&self, object: &Object, hints: &Hints) -> Option<Nested> {
        let has = |key| object.get(key).is_some_and(|value| !value.is_null());
        let has_lines =
            object.get("moves").and_then(|moves| moves.get(0)).is_some_and(Value::is_object);
        // Beside a policy or a teacher, `cp` and `mate` are ours, and so the mover's.
        let is_marked = has("policy") || has("teacher");
        let is_foreign_score =
            |key: &String| is_score_name(key) && !(is_marked && ["cp", "mate"].contains(&&key[..]));
        if !has("fen") || !hints.columns.is_empty() {
            None
        } else if object.get("moves").is_some_and(Value::is_object) && !has("uci") {
            Some(Nested::Chances)
        } else {
            let is_plain =
                (is_marked || self.table.is_none()) && !object.keys().any(is_foreign_score);
            (has("uci") && (has_lines || is_plain)).then_some(Nested::Labels)
        }
    }

    fn push_nested(
        &mut self,
        kind: Nested,
        line: String,
        place: Place,
        sink: &mut Sink,
    ) -> Result<()> {
        if self.last_nested.replace(kind) != Some(kind) {
            let (format, side, unit) = match kind {
                Nested::Labels => ("labels", Side::Mover, Unit::Cp),
                Nested::Evaluations => ("the Lichess evaluation database", Side::White, Unit::Cp),
                Nested::Chances => ("ChessBench's lines of JSON", Side::Mover, Unit::Probability),
            };
            sink.begin_fixed(format, side, (Some(unit), unit.words()))?;
        }
        sink.push(line.len(), move |output| {
            let parsed = match kind {
                Nested::Labels => Annotation::parse(bare(&line)).map_err(Rejection::of_label),
                Nested::Evaluations => evaluations::parse(bare(&line)),
                Nested::Chances => {
                    return chances(bare(&line), place, output)
                        .unwrap_or_else(|rejection| output.reject(place, rejection));
                }
            };
            output.parsed(place, parsed.map(Item::Label));
        })
    }

    /// A line need not have every key, so the header is all the keys so far.
    fn push_row(&mut self, object: Object, place: Place, sink: &mut Sink) -> Result<()> {
        let header = self.table.as_ref().map_or(&[][..], |table| &table.columns.header);
        if header.len() < MAX_COLUMNS && object.keys().any(|key| !header.contains(key)) {
            let new = object.keys().filter(|key| !header.contains(key)).take(MAX_COLUMNS);
            let header: Vec<String> = header.iter().chain(new).cloned().collect();
            match (Columns::named(&header, sink.hints), &mut self.table) {
                (Some(columns), Some(table))
                    if columns.kind == table.columns.kind
                        && (0..table.columns.header.len())
                            .all(|at| columns.role_at(at) == table.columns.role_at(at)) =>
                {
                    table.columns = columns.into();
                }
                // A new key has taken another's role, so this is a table of its own.
                (Some(_), table)
                    if let Some(own) =
                        Columns::named(&Vec::from_iter(object.keys().cloned()), sink.hints) =>
                {
                    table
                        .replace(Table::new("JSON lines", own))
                        .map_or(Ok(()), |mut last| last.flush(sink))?;
                }
                _ => {
                    return sink.event(Event::Rejected(
                        place,
                        Rejection::of_label("it has no `fen` or `moves`"),
                    ));
                }
            }
        }
        let Some(table) = &mut self.table else { return Ok(()) };
        let columns = std::sync::Arc::clone(&table.columns);
        let cell = |(key, value): (String, Value)| {
            Some((columns.header.iter().position(|name| *name == key)?, text(value)))
        };
        table.push(place, object.into_iter().filter_map(cell), sink)
    }
}

impl LineReader for JsonReader {
    fn push(&mut self, line: String, number: u64, sink: &mut Sink) -> Result<()> {
        let place = Place::Line(number);
        if is_blank(bare(&line)) {
            return Ok(());
        }
        // The two formats that come in millions of lines are known without parsing them here.
        if line.contains("\"pvs\"") {
            return self.push_nested(Nested::Evaluations, line, place, sink);
        }
        if line.contains("\"moves\":[") && line.contains("\"teacher\":") {
            return self.push_nested(Nested::Labels, line, place, sink);
        }
        match serde_json::from_str::<Object>(bare(&line)) {
            Err(error) => sink.event(Event::Rejected(place, Rejection::of_label(error))),
            Ok(object) => match self.classify(&object, sink.hints) {
                Some(kind) => self.push_nested(kind, line, place, sink),
                None => self.push_row(object, place, sink),
            },
        }
    }

    fn finish(&mut self, _: bool, sink: &mut Sink) -> Result<()> {
        self.table.as_mut().map_or(Ok(()), |table| table.flush(sink))
    }
}

fn text(value: Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.trim().to_owned(),
        Value::Array(items) => items.into_iter().map(text).collect::<Vec<_>>().join(" "),
        other => other.to_string(),
    }
}

/// A `fen`, and in `moves` the mover's win probability after each move.
fn chances(line: &str, place: Place, output: &mut Output) -> Result<(), Rejection> {
    #[derive(serde::Deserialize)]
    struct Line {
        fen: String,
        moves: Object,
    }
    let Line { fen, moves } = serde_json::from_str(line).map_err(Rejection::of_label)?;
    let position = epd::position(&fen, place, output)?.position;
    let (graded, mut scores) =
        (by_move(&position, &moves).map_err(Rejection::of_label)?, MoveScores::default());
    for &(legal, chance) in &graded {
        scores.add(legal, Score::of_value((2.0 * chance - 1.0).into(), Score::SLOPE));
    }
    let grades = if graded.is_empty() { Grades::None } else { Grades::Chances(graded) };
    scores.finish_action_values(Annotation { grades, ..Label::blank(position).into() }, output);
    Ok(())
}
