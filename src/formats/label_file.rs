//! The file that `annotate` adds to. Killed at any moment, it keeps every whole line or zstd frame.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::Annotation;
use super::lines::MAX_LINE_BYTES;
use crate::support::files;

/// Labels in one zstd frame: enough to compress well, few enough to lose without regret.
const FRAME_LABELS: usize = 256;
const ZSTD_LEVEL: i32 = 6;
const LINE_START: &[u8] = b"{\"fen\":\"";

pub struct LabelFile {
    file: File,
    path: PathBuf,
    compressed: bool,
    unwritten: String,
    unwritten_labels: usize,
}

impl LabelFile {
    /// Opens or creates the file, shows `visit` each label in it, and drops a half-written end.
    pub fn open(path: &Path, mut visit: impl FnMut(Annotation) -> Result<()>) -> Result<Self> {
        let file = files::open_exclusively(path)?;
        let compressed = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("zst"));
        let mut reader = BufReader::new(&file);
        let whole = if compressed {
            read_frames(&mut reader, &mut visit)
        } else {
            read_lines(&mut reader, &mut visit)
        };
        let whole = whole.with_context(|| format!("cannot add to {}", path.display()))?;
        if whole < file.metadata()?.len() {
            // A handle that appends cannot shorten a file on every system.
            File::options().write(true).open(path)?.set_len(whole)?;
        }
        let path = path.to_owned();
        Ok(Self { file, path, compressed, unwritten: String::new(), unwritten_labels: 0 })
    }

    pub fn write(&mut self, annotation: &Annotation) -> Result<()> {
        self.unwritten += &annotation.to_line()?;
        self.unwritten_labels += 1;
        if !self.compressed || self.unwritten_labels == FRAME_LABELS {
            self.flush()?;
        }
        Ok(())
    }

    /// Writes what is left. A file that never got a label is removed.
    pub fn close(mut self) -> Result<()> {
        self.flush()?;
        let metadata = self.file.metadata()?;
        if metadata.is_file() && metadata.len() == 0 {
            drop(self.file);
            std::fs::remove_file(&self.path)?;
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let mut bytes = std::mem::take(&mut self.unwritten).into_bytes();
        if std::mem::take(&mut self.unwritten_labels) > 0 && self.compressed {
            let mut compressor = zstd::bulk::Compressor::new(ZSTD_LEVEL)?;
            compressor.include_checksum(true)?;
            bytes = compressor.compress(&bytes)?;
        }
        self.file.write_all(&bytes).with_context(|| format!("cannot write {}", self.path.display()))
    }
}

/// Returns the length of the whole lines.
fn read_lines(
    reader: &mut impl BufRead,
    visit: &mut impl FnMut(Annotation) -> Result<()>,
) -> Result<u64> {
    let (mut whole, mut line) = (0, Vec::new());
    for number in 1u64.. {
        line.clear();
        reader.take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut line)?;
        if !line.ends_with(b"\n") {
            let is_ours = line.iter().zip(LINE_START).all(|(found, wanted)| found == wanted);
            let is_whole = Annotation::parse(&String::from_utf8_lossy(&line));
            let is_foreign = is_whole.is_ok_and(|whole| whole.teacher.is_none());
            ensure!(
                is_ours && !is_foreign && line.len() < MAX_LINE_BYTES,
                "line {number} is not a label made by `annotate`; choose another output"
            );
            break;
        }
        if !line.trim_ascii().is_empty() {
            let annotation = Annotation::parse(&String::from_utf8_lossy(&line));
            visit(annotation.with_context(|| format!("line {number} is not a label"))?)?;
        }
        whole += line.len() as u64;
    }
    Ok(whole)
}

/// Returns the length of the whole frames.
fn read_frames(
    reader: &mut BufReader<&File>,
    visit: &mut impl FnMut(Annotation) -> Result<()>,
) -> Result<u64> {
    loop {
        let start = reader.stream_position()?;
        if reader.fill_buf()?.is_empty() {
            return Ok(start);
        }
        // The frame is checked to its end before any of its labels counts as done.
        let mut frame = zstd::Decoder::with_buffer(&mut *reader)?.single_frame();
        let mut lines = 0;
        let checked = BufReader::new(&mut frame).split(b'\n').try_for_each(|line| {
            lines += usize::from(line.is_ok());
            line.map(drop)
        });
        match checked {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof && lines <= FRAME_LABELS => {
                return Ok(start);
            }
            checked => checked.with_context(|| format!("it is damaged after byte {start}"))?,
        }
        let length = reader.stream_position()? - start;
        reader.seek_relative(-(length as i64))?;
        read_lines(&mut BufReader::new(zstd::Decoder::with_buffer(reader.take(length))?), visit)?;
    }
}
