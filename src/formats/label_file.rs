//! The file that `annotate` adds to. Killed at any moment, it keeps every whole line or zstd frame.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::Annotation;
use super::lines::{Lines, MAX_LINE_BYTES};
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
        let is_file = path != "-" && (path.is_file() || !path.exists());
        ensure!(is_file, "{} is not a file, and labels need one to resume from", path.display());
        let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
        let is_promised = ["gz", "bz2", "xz", "zip", "parquet", "csv", "pgn"]
            .iter()
            .any(|other| ending == *other);
        ensure!(
            !is_promised,
            "labels are written as .jsonl or .jsonl.zst, not as {}",
            path.display()
        );
        let file = files::open_exclusively(path)?;
        let compressed = ending == "zst";
        let mut reader = BufReader::new(&file);
        let whole = if compressed {
            read_frames(&mut reader, &mut visit)
        } else {
            read_lines(&mut reader, &mut visit)
        };
        let whole = whole.with_context(|| format!("cannot add to {}", path.display()))?;
        if whole.bytes < file.metadata()?.len() {
            // A handle that appends cannot shorten a file on every system.
            File::options().write(true).open(path)?.set_len(whole.bytes)?;
        }
        let path = path.to_owned();
        let unwritten = if whole.lacks_line_end { "\n".into() } else { String::new() };
        Ok(Self { file, path, compressed, unwritten, unwritten_labels: 0 })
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
        if self.file.metadata()?.len() == 0 {
            drop(self.file);
            std::fs::remove_file(&self.path)?;
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let mut bytes = std::mem::take(&mut self.unwritten).into_bytes();
        self.unwritten_labels = 0;
        if self.compressed && !bytes.is_empty() {
            let mut compressor = zstd::bulk::Compressor::new(ZSTD_LEVEL)?;
            compressor.include_checksum(true)?;
            bytes = compressor.compress(&bytes)?;
        }
        self.file.write_all(&bytes).with_context(|| format!("cannot write {}", self.path.display()))
    }
}

/// The part of a file that holds whole labels.
#[derive(Default)]
struct Whole {
    bytes: u64,
    lacks_line_end: bool,
}

fn read_lines(
    reader: &mut impl BufRead,
    visit: &mut impl FnMut(Annotation) -> Result<()>,
) -> Result<Whole> {
    let (mut whole, mut line) = (Whole::default(), Vec::new());
    for number in 1u64.. {
        line.clear();
        if reader.take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        let is_last = !line.ends_with(b"\n") && line.len() < MAX_LINE_BYTES;
        let starts_like_ours = line.iter().zip(LINE_START).all(|(found, wanted)| found == wanted);
        match Annotation::parse(&String::from_utf8_lossy(&line)) {
            Ok(annotation) => visit(annotation)?,
            Err(_) if line.trim_ascii().is_empty() => {}
            Err(error) if is_last && starts_like_ours && is_cut_short(&error) => break,
            Err(error) => bail!("line {number} is not a label ({error}); choose another output"),
        }
        whole = Whole { bytes: whole.bytes + line.len() as u64, lacks_line_end: is_last };
    }
    Ok(whole)
}

fn is_cut_short(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(serde_json::Error::is_eof)
}

fn read_frames(
    reader: &mut BufReader<&File>,
    visit: &mut impl FnMut(Annotation) -> Result<()>,
) -> Result<Whole> {
    let mut lacks_line_end = false;
    loop {
        let start = reader.stream_position()?;
        let whole = Whole { bytes: start, lacks_line_end };
        if reader.fill_buf()?.is_empty() {
            return Ok(whole);
        }
        // The frame is checked to its end before any of its labels counts as done.
        let mut frame = zstd::Decoder::with_buffer(&mut *reader)?.single_frame();
        let mut text = Lines::new(BufReader::new(&mut frame));
        let checked =
            std::iter::from_fn(|| text.next_line().transpose()).try_for_each(|line| line.map(drop));
        let lines = text.number() as usize;
        match checked {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof && lines <= FRAME_LABELS => {
                // With no whole frame before it, nothing shows that it held labels.
                ensure!(
                    start > 0,
                    "it is cut short, and holds no label; delete it, or choose another output"
                );
                return Ok(whole);
            }
            checked => checked.with_context(|| format!("it is damaged after byte {start}"))?,
        }
        let length = reader.stream_position()? - start;
        reader.seek_relative(-(length as i64))?;
        let mut text = BufReader::new(zstd::Decoder::with_buffer(reader.take(length))?);
        lacks_line_end = read_lines(&mut text, visit)?.lacks_line_end;
    }
}
