//! Numbered lines from a stream, whichever line end it uses.

use std::io::{self, BufRead};

/// Far above the longest game that anyone writes on one line.
pub const MAX_LINE_BYTES: usize = 16 << 20;

pub struct Lines<R> {
    reader: R,
    bytes: Vec<u8>,
    number: u64,
    after_carriage_return: bool,
}

impl<R: BufRead> Lines<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, bytes: Vec::new(), number: 0, after_carriage_return: false }
    }

    /// The number of the line last returned.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// The stream, with what has been read ahead of the last line.
    pub fn reader(&self) -> &R {
        &self.reader
    }

    /// The next line, without white space or a byte order mark at its ends.
    pub fn next_line(&mut self) -> io::Result<Option<String>> {
        self.bytes.clear();
        loop {
            let available = self.reader.fill_buf()?;
            if available.is_empty() {
                if self.bytes.is_empty() {
                    return Ok(None);
                }
                break;
            }
            if std::mem::take(&mut self.after_carriage_return) && available[0] == b'\n' {
                self.reader.consume(1);
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', available);
            let taken = end.unwrap_or(available.len());
            self.bytes.extend_from_slice(&available[..taken]);
            self.after_carriage_return = available.get(taken) == Some(&b'\r');
            self.reader.consume(taken + usize::from(end.is_some()));
            if self.bytes.len() > MAX_LINE_BYTES {
                let limit = MAX_LINE_BYTES >> 20;
                return Err(io::Error::other(format!("a line is longer than {limit} MB")));
            }
            if end.is_some() {
                break;
            }
        }
        self.number += 1;
        let text = crate::support::text::decode(&self.bytes);
        Ok(Some(text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}').to_owned()))
    }
}
