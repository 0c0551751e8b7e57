//! A stream of text. The first line that is not a title decides its format.

use std::io::{BufReader, Read};

use anyhow::{Context, Result, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::lines::Lines;
use super::pgn::PgnReader;
use super::pipeline::{Event, Place, Sink};
use super::stockfish::PlainReader;
use super::table::{CsvReader, JsonReader};
use super::unpack::{BUFFER_BYTES, is_cut_short};
use super::{Hints, Rejection, epd::EpdReader};
use crate::support::progress::warn;

/// How many lines of title or notes may stand above the data.
const MAX_PREAMBLE_LINES: u64 = 1000;

/// The name of a file in which nothing is known.
#[derive(Debug)]
pub struct UnknownFormat(String);

impl std::fmt::Display for UnknownFormat {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{} holds no PGN, positions, labels or engine training data, nor a table with a column \
             `fen` or `moves` (--column ROLE=NAME says which column is which)",
            self.0
        )
    }
}

/// Turns the lines of one file into jobs.
pub trait LineReader {
    /// Comes before the first line.
    fn begin(&mut self, _sink: &mut Sink) -> Result<()> {
        Ok(())
    }

    fn push(&mut self, line: String, number: u64, sink: &mut Sink) -> Result<()>;

    /// Adds what the end of the text completes. Text that is not whole has lost its end.
    fn finish(&mut self, _is_whole: bool, _sink: &mut Sink) -> Result<()> {
        Ok(())
    }
}

/// Whether a line is empty, a comment, or a spreadsheet's empty row.
pub fn is_blank(line: &str) -> bool {
    line.starts_with('#') || line.bytes().all(|byte| b",;\"|\t ".contains(&byte))
}

/// The reader for the format that a line belongs to, or `None` for a title.
fn recognise(line: &str, hints: &Hints) -> Option<Box<dyn LineReader>> {
    fn boxed(reader: Option<impl LineReader + 'static>) -> Option<Box<dyn LineReader>> {
        Some(Box::new(reader?))
    }
    boxed(JsonReader::recognise(line, hints))
        .or_else(|| boxed(PgnReader::recognise(line)))
        .or_else(|| boxed(CsvReader::recognise(line, hints)))
        .or_else(|| boxed(PlainReader::recognise(line)))
        .or_else(|| boxed(EpdReader::recognise(line)))
}

pub fn read_text(file: &str, text: &mut dyn Read, sink: &mut Sink) -> Result<()> {
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).build(text);
    let mut lines = Lines::new(BufReader::with_capacity(BUFFER_BYTES, text));
    let (mut reader, mut has_text) = (None, false);
    let mut read = || loop {
        let number = lines.number() + 1;
        let place = || format!("line {number}");
        let Some(line) = lines.next_line().with_context(place)? else { return Ok(()) };
        has_text |= !line.is_empty();
        if reader.is_none() {
            ensure!(number < MAX_PREAMBLE_LINES, UnknownFormat(file.to_owned()));
            let is_array =
                line == "[" || line.starts_with("[{") && line.ends_with(']') && line.contains("},");
            ensure!(!is_array, "it is one array of JSON; `jq -c '.[]'` gives an object a line");
            reader = recognise(&line, sink.hints);
            if reader.is_none() && line.matches('/').count() >= 7 && !line.contains("://") {
                let rejection =
                    Rejection::new("unreadable row", "it has a position, and no header above it");
                sink.event(Event::Rejected(Place::Line(number), rejection))?;
            }
            reader.iter_mut().try_for_each(|reader| reader.begin(sink))?;
        }
        if let Some(reader) = &mut reader {
            reader.push(line, number, sink).with_context(place)?;
        }
    };
    let ended = read();
    match &mut reader {
        Some(reader) if ended.as_ref().err().is_none_or(is_cut_short) => {
            reader.finish(ended.is_ok(), sink)?
        }
        None if ended.is_ok() && has_text => bail!(UnknownFormat(file.to_owned())),
        None if ended.is_ok() => warn(format_args!("{file} is empty")),
        _ => {}
    }
    ended
}
