//! A table as Parquet. Only the columns that are used are decoded.

use std::fs::File;
use std::sync::Arc;

use anyhow::{Context, Result};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::record::reader::RowIter;
use parquet::schema::types::Type;

use super::Table;
use super::columns::Columns;
use crate::formats::Hints;
use crate::formats::pipeline::{Place, Sink};
use crate::support::panics::unless_damaged;

/// `progress` is told the share of the rows that has been read.
pub fn read_parquet(file: File, sink: &mut Sink, progress: impl Fn(f64)) -> Result<()> {
    let (mut rows, len, columns) = unless_damaged(|| open(file, sink.hints))?;
    let places: Vec<usize> = read_places(&columns).collect();
    let mut table = Table::new("Parquet", columns);
    for number in 1u64.. {
        let row = unless_damaged(|| Ok(rows.next().transpose()?));
        let Some(row) = row.with_context(|| format!("row {number}"))? else { break };
        progress(number as f64 / len);
        let cells = row.get_column_iter().map(|(_, field)| text(field));
        table.push(Place::Row(number), places.iter().copied().zip(cells), sink)?;
    }
    table.flush(sink)
}

fn read_places(columns: &Columns) -> impl Iterator<Item = usize> {
    (0..columns.header.len()).filter(|&at| columns.role_at(at).is_some())
}

/// The rows, how many they are, and the columns.
fn open(file: File, hints: &Hints) -> Result<(RowIter<'static>, f64, Columns)> {
    let reader = SerializedFileReader::new(file)
        .map_err(|error| anyhow::anyhow!("it is Parquet that is cut short or damaged: {error}"))?;
    let metadata = reader.metadata().file_metadata();
    let (schema, len) = (metadata.schema(), metadata.num_rows() as f64);
    let names: Vec<String> = schema.get_fields().iter().map(|field| field.name().into()).collect();
    let columns = Columns::named(&names, hints).with_context(|| {
        let names = names.join(", ");
        format!("its columns are {names}; say which holds games with --column moves=NAME, or positions with --column fen=NAME")
    })?;
    let fields = read_places(&columns).map(|at| Arc::clone(&schema.get_fields()[at])).collect();
    let projection = Type::group_type_builder(schema.name()).with_fields(fields).build()?;
    Ok((RowIter::from_file_into(Box::new(reader)).project(Some(projection))?, len, columns))
}

fn text(field: &Field) -> String {
    match field {
        Field::Null => String::new(),
        Field::Str(text) => text.trim().to_owned(),
        Field::Bytes(bytes) => crate::support::text::decode(bytes.data()).into_owned(),
        Field::ListInternal(list) => list.elements().iter().map(text).collect::<Vec<_>>().join(" "),
        number => number.to_string(),
    }
}
