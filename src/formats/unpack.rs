//! From a file to the reader of its format, through any compression and archives. The first bytes
//! decide at each step.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Seek};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::expansion::Expanding;
use super::pipeline::{Event, Sink};
use super::table::read_parquet;
use super::text::{UnknownFormat, read_text};
use super::{bag, lc0, stockfish};

pub const BUFFER_BYTES: usize = 1 << 16;
/// Enough for every signature, of which tar's is the furthest in.
const HEAD_BYTES: u64 = 512;
/// A tar of gzipped chunks, gzipped again and zipped, has four. An archive can hold itself.
const MAX_LAYERS: u32 = 8;
/// As much as zstd's longest window.
const MAX_XZ_MEMORY: u64 = 1 << 31;

/// The state of reading one file that the user named.
#[derive(Clone, Copy)]
struct Unpacker<'a> {
    /// How far the file has been read.
    progress: &'a Cell<u64>,
    /// The size that the limit on expansion is a multiple of, and all that decoders have given.
    compressed: &'a Cell<u64>,
    expanded: &'a Cell<u64>,
    /// The file itself, until a layer is taken off, if it can be read out of order.
    whole: Option<&'a Path>,
    layers: u32,
}

/// `-` is standard input. `progress` follows the bytes that have been read.
pub fn read_file(path: &Path, name: &str, progress: &Cell<u64>, sink: &mut Sink) -> Result<()> {
    let source: Box<dyn Read> = if path == "-" {
        Box::new(io::stdin().lock())
    } else {
        Box::new(File::open(path).with_context(|| format!("cannot read {name}"))?)
    };
    let whole = Some(path).filter(|path| *path != "-" && path.is_file());
    let unpacker =
        Unpacker { progress, compressed: progress, expanded: &Cell::new(0), whole, layers: 0 };
    unpacker.read_named(
        name,
        &mut BufReader::with_capacity(BUFFER_BYTES, Counted(source, progress)),
        sink,
    )
}

impl Unpacker<'_> {
    /// People stop large downloads early on purpose, so an early end is no error.
    fn read_named(self, name: &str, stream: &mut dyn Read, sink: &mut Sink) -> Result<()> {
        sink.event(Event::File(name.to_owned()))?;
        match self.read(name, stream, sink) {
            Err(error) if is_cut_short(&error) => {
                let message = format!("{name} is cut short; what came before is kept");
                sink.event(Event::Problem("file cut short", message))
            }
            Err(error) if error.is::<UnknownFormat>() => Err(error),
            read => read.with_context(|| format!("cannot read {name}")),
        }
    }

    fn read(self, name: &str, stream: &mut dyn Read, sink: &mut Sink) -> Result<()> {
        ensure!(
            self.layers <= MAX_LAYERS,
            "it has more than {MAX_LAYERS} layers of archives and compression"
        );
        let mut head = Vec::new();
        let failure = stream.take(HEAD_BYTES).read_to_end(&mut head).err();
        let stream = &mut head.chain(Failure(failure)).chain(stream);
        let inner = Self { whole: None, layers: self.layers + 1, ..self };
        let mut expand =
            |decoder: &mut dyn Read| inner.read(name, &mut self.limited(decoder), sink);
        match head[..] {
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                let mut decoder = zstd::Decoder::new(stream)?;
                decoder.window_log_max(31)?;
                expand(&mut decoder)
            }
            [0x1f, 0x8b, ..] => expand(&mut flate2::read::MultiGzDecoder::new(stream)),
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => {
                expand(&mut bzip2::read::MultiBzDecoder::new(stream))
            }
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
                use liblzma::stream::{CONCATENATED, Stream};
                let xz = Stream::new_stream_decoder(MAX_XZ_MEMORY, CONCATENATED)?;
                expand(&mut liblzma::read::XzDecoder::new_stream(stream, xz))
            }
            [b'P', b'K', 3, 4, ..] => self.read_zip(name, self.seekable(stream)?, sink),
            [b'P', b'A', b'R', b'1', ..] => {
                let file = self.seekable(stream)?;
                let size =
                    self.whole.and(file.metadata().ok()).map_or(0.0, |found| found.len() as f64);
                read_parquet(file, sink, |share| {
                    self.progress.update(|read| read.max((share * size) as u64))
                })
            }
            _ if head.get(257..262) == Some(b"ustar") && head.contains(&0) => {
                inner.read_tar(name, stream, sink)
            }
            _ if head.starts_with(stockfish::BINPACK_MAGIC) => {
                stockfish::read_binpack(stream, sink)
            }
            _ if lc0::begins(&head) => lc0::read(stream, sink),
            _ if bag::begins(&head) => bag::read(stream, sink),
            _ => read_text(name, stream, sink),
        }
    }

    fn limited<R>(&self, decoder: R) -> Expanding<'_, R> {
        Expanding { decoder, compressed: self.compressed, expanded: self.expanded }
    }

    /// Zip and Parquet keep their index at the end, which a stream cannot jump to.
    fn seekable(self, stream: &mut dyn Read) -> io::Result<File> {
        if let Some(path) = self.whole {
            return File::open(path);
        }
        let mut copy = tempfile::tempfile()?;
        io::copy(stream, &mut copy)?;
        Ok(copy)
    }

    fn read_zip(self, name: &str, file: File, sink: &mut Sink) -> Result<()> {
        // Entries may share their bytes, so all are held to the size of the outermost file.
        let size = Cell::new(
            self.whole
                .map_or(Ok(self.compressed.get()), |_| file.metadata().map(|found| found.len()))?,
        );
        let unseen = Cell::new(0);
        let source = BufReader::new(Counted(file, self.whole.map_or(&unseen, |_| self.progress)));
        let mut archive =
            zip::ZipArchive::new(source).context("the zip is cut short or damaged")?;
        let inner = Unpacker { compressed: &size, whole: None, layers: self.layers + 1, ..self };
        for index in 0..archive.len() {
            let entry = archive.by_index(index)?;
            if !entry.is_dir() {
                let member = entry.name_raw().to_vec();
                inner.read_member(name, &member, &mut inner.limited(entry), sink)?;
            }
        }
        Ok(())
    }

    fn read_tar(self, name: &str, stream: &mut dyn Read, sink: &mut Sink) -> Result<()> {
        let mut archive = tar::Archive::new(Terminated(stream, 0));
        // Reads on past an archive's end, to one joined to it and to the decoder's checksum.
        archive.set_ignore_zeros(true);
        for entry in archive.entries()? {
            let mut entry = entry?;
            let (member, kind) = (entry.path_bytes().into_owned(), entry.header().entry_type());
            if kind.is_file() {
                self.read_member(name, &member, &mut entry, sink)?;
            } else if !kind.is_dir() && !kind.is_pax_global_extensions() {
                let message =
                    format!("{name}:{} is not a plain file", crate::support::text::decode(&member));
                sink.event(Event::Problem("other file", message))?;
            }
        }
        Ok(())
    }

    fn read_member(
        self,
        archive: &str,
        member: &[u8],
        stream: &mut dyn Read,
        sink: &mut Sink,
    ) -> Result<()> {
        let member = crate::support::text::decode(member);
        // A Mac adds these to every archive.
        if member
            .split('/')
            .any(|part| part.starts_with("._") || ["__MACOSX", ".DS_Store"].contains(&part))
        {
            return Ok(());
        }
        match self.read_named(&format!("{archive}:{member}"), stream, sink) {
            Err(error) if error.is::<UnknownFormat>() => {
                sink.event(Event::Problem("other file", error.to_string()))
            }
            read => read,
        }
    }
}

pub fn is_cut_short(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::UnexpectedEof)
}

/// Adds `count` bytes to `bytes`. Says `false` at the stream's end, and fails if that comes among them.
pub fn read_next(stream: &mut impl Read, count: usize, bytes: &mut Vec<u8>) -> io::Result<bool> {
    let before = bytes.len();
    let read = stream.take(count as u64).read_to_end(bytes).and_then(|read| match read {
        _ if read == count => Ok(true),
        0 => Ok(false),
        _ => Err(ErrorKind::UnexpectedEof.into()),
    });
    read.inspect_err(|_| bytes.truncate(before))
}

/// Adds what is read to a running total.
struct Counted<'a, R>(R, &'a Cell<u64>);

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&bytes| self.1.update(|total| total + bytes as u64))
    }
}

impl<R: Seek> Seek for Counted<'_, R> {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }
}

/// An error that came while looking ahead, kept for its place in the stream.
struct Failure(Option<io::Error>);

impl Read for Failure {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        self.0.take().map_or(Ok(0), Err)
    }
}

/// A tar, and how many zeros it has last given. Unless it is cut short, it ends with a block of them.
struct Terminated<R>(R, usize);

impl<R: Read> Read for Terminated<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.0.read(buffer)?;
        let zeros = buffer[..bytes].iter().rev().take_while(|&&byte| byte == 0).count();
        self.1 = zeros + if zeros == bytes { self.1 } else { 0 };
        if bytes == 0 && self.1 < 512 && !buffer.is_empty() {
            Err(ErrorKind::UnexpectedEof.into())
        } else {
            Ok(bytes)
        }
    }
}
