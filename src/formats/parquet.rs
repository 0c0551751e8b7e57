//! A table as Parquet. Only the columns that are used are decoded.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::record::reader::RowIter;
use parquet::schema::types::Type;

use super::table::Table;

pub struct ParquetRows {
    rows: RowIter<'static>,
    pub len: u64,
    /// Where each decoded column stands among all of them.
    places: Vec<usize>,
    pub table: Table,
}

/// The `parquet` crate panics on some damaged files.
fn guarded<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err(anyhow!("it is damaged")))
}

impl ParquetRows {
    pub fn open(file: File) -> Result<Self> {
        guarded(|| {
            let reader = SerializedFileReader::new(file).context("it is cut short or damaged")?;
            let metadata = reader.metadata().file_metadata();
            let (schema, len) = (metadata.schema(), metadata.num_rows() as u64);
            let names: Vec<String> =
                schema.get_fields().iter().map(|field| field.name().into()).collect();
            // Unlike a line of text, a schema cannot be a title.
            let table = Table::with_header(&[&names[..], &[String::new()]].concat()).with_context(
                || format!("its columns are {}; expected {}", names.join(", "), Table::EXPECTED),
            )?;
            let places: Vec<usize> =
                (0..names.len()).filter(|&column| table.needs(column)).collect();
            let fields =
                places.iter().map(|&column| Arc::clone(&schema.get_fields()[column])).collect();
            let projection = Type::group_type_builder(schema.name()).with_fields(fields).build()?;
            let rows = RowIter::from_file_into(Box::new(reader)).project(Some(projection))?;
            Ok(Self { rows, len, places, table })
        })
    }

    /// The next row, with every field as text.
    pub fn next(&mut self) -> Result<Option<Vec<String>>> {
        let Some(row) = guarded(|| Ok(self.rows.next().transpose()?))? else { return Ok(None) };
        let mut fields = vec![String::new(); self.places.last().map_or(0, |last| last + 1)];
        for (&place, (_, field)) in self.places.iter().zip(row.get_column_iter()) {
            fields[place] = text(field);
        }
        Ok(Some(fields))
    }
}

fn text(field: &Field) -> String {
    match field {
        Field::Null => String::new(),
        Field::Str(text) => text.trim().to_owned(),
        Field::Bytes(bytes) => String::from_utf8_lossy(bytes.data()).into_owned(),
        Field::ListInternal(list) => list.elements().iter().map(text).collect::<Vec<_>>().join(" "),
        number => number.to_string(),
    }
}
