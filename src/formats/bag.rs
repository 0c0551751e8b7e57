//! ChessBench's `.bag` files: records of a FEN with a move, a win probability or both, and then an
//! index. Each record says where it ends, so a bag is read as a stream, and the index is passed over.

use std::io::{self, BufRead, BufReader, Read};

use anyhow::{Result, ensure};
use shakmaty::fen::Fen;

use super::move_scores::{MoveScores, by_position};
use super::pipeline::{Output, Place, Sink};
use super::unpack::BUFFER_BYTES;
use super::{Item, Rejection, Side, Unit, epd};
use crate::chess::{Label, Score, parse_uci};

/// Also how far apart the moves of a position may stand, and still be put together.
const JOB_RECORDS: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    ActionValues,
    StateValues,
    BehaviouralCloning,
}

/// The kind of bag that begins so. A FEN has its length before it, as has a move that is not last.
fn kind(head: &[u8]) -> Option<Kind> {
    let (&length, rest) = head.split_first()?;
    let (fen, rest) = rest.split_at_checked(length.into())?;
    Fen::from_ascii(fen).ok().filter(|_| fen.split(|&byte| byte == b' ').count() == 6)?;
    match rest {
        [4 | 5, b'a'..=b'h', ..] => Some(Kind::ActionValues),
        [b'a'..=b'h', b'1'..=b'8', ..] => Some(Kind::BehaviouralCloning),
        // The first byte of a big-endian number from 0 to 1.
        [0 | 0x3c..=0x3f, ..] => Some(Kind::StateValues),
        _ => None,
    }
}

pub fn begins(head: &[u8]) -> bool {
    kind(head).is_some()
}

/// Records, with their text in one piece.
#[derive(Default)]
struct Records {
    text: Vec<u8>,
    /// Where each one's FEN begins, where its move begins and ends, and its win probability.
    fields: Vec<([usize; 3], f64)>,
}

impl Records {
    fn fen(&self, record: usize) -> &[u8] {
        let [start, end, _] = self.fields[record].0;
        &self.text[start..end]
    }

    /// Adds a record. At the index it reads only the first two bytes, and says `false`.
    fn read(&mut self, kind: Kind, stream: &mut impl BufRead) -> io::Result<bool> {
        let [length, first] = take(stream)?;
        // The index begins with the length of the first record, in eight bytes.
        if first == 0 {
            return Ok(false);
        }
        let start = self.text.len();
        self.text.push(first);
        self.add_text(length.saturating_sub(1), stream)?;
        let fen_end = self.text.len();
        match kind {
            Kind::StateValues => {}
            Kind::ActionValues => self.add_text(take::<1>(stream)?[0], stream)?,
            Kind::BehaviouralCloning => {
                self.add_text(4, stream)?;
                // No FEN is so long that its length could be taken for one of these.
                let promotes =
                    stream.fill_buf()?.first().is_some_and(|next| b"qrbn".contains(next));
                self.add_text(promotes.into(), stream)?;
            }
        }
        let chance =
            if kind == Kind::BehaviouralCloning { 0.0 } else { f64::from_be_bytes(take(stream)?) };
        self.fields.push(([start, fen_end, self.text.len()], chance));
        Ok(true)
    }

    fn add_text(&mut self, length: u8, stream: &mut impl Read) -> io::Result<()> {
        let start = self.text.len();
        self.text.resize(start + usize::from(length), 0);
        stream.read_exact(&mut self.text[start..])
    }

    /// Whether a job can end before the last record. The moves of a position stay together.
    fn is_enough(&self) -> bool {
        let count = self.fields.len();
        count > JOB_RECORDS
            && (self.fen(count - 1) != self.fen(count - 2) || count > 2 * JOB_RECORDS)
    }

    fn split_off_last(&mut self) -> Self {
        let Some((ends, chance)) = self.fields.pop() else { return Self::default() };
        Self {
            text: self.text.split_off(ends[0]),
            fields: vec![(ends.map(|at| at - ends[0]), chance)],
        }
    }

    fn parse(&self, kind: Kind, first: u64, output: &mut Output) {
        let text = |start: usize, end: usize| str::from_utf8(&self.text[start..end]).unwrap_or("?");
        let records =
            self.fields.iter().zip(first..).map(|(&([start, middle, end], chance), number)| {
                (text(start, middle), (Place::Record(number), text(middle, end), chance))
            });
        let score = |chance: f64| {
            let score = Unit::Probability.score(chance, Score::SLOPE);
            score.ok_or_else(|| Rejection::of_label(format_args!("{chance} is no probability")))
        };
        if kind == Kind::ActionValues {
            for (fen, records) in by_position(records) {
                let mut scores = MoveScores::default();
                let rows =
                    records.into_iter().map(|(place, played, chance)| (place, (played, chance)));
                let Some(position) =
                    epd::each_row(fen, rows, output, |position, _, (played, chance), _| {
                        scores.add(
                            parse_uci(position, played).map_err(Rejection::of_move)?,
                            score(chance)?,
                        );
                        Ok(())
                    })
                else {
                    continue;
                };
                scores.finish_action_values(Label::blank(position).into(), output);
            }
            return;
        }
        for (fen, (place, played, chance)) in records {
            let parsed = epd::position(fen, place, output).and_then(|parsed| {
                let mut label = Label::blank(parsed.position);
                match kind {
                    Kind::StateValues => label.score = Some(score(chance)?),
                    _ => {
                        label.best = Some(
                            parse_uci(&label.situation.position, played)
                                .map_err(Rejection::of_move)?,
                        )
                    }
                }
                Ok(Item::of_label(label.into()))
            });
            output.parsed(place, parsed);
        }
    }
}

fn take<const N: usize>(stream: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    stream.read_exact(&mut bytes).map(|()| bytes)
}

pub fn read(stream: &mut dyn Read, sink: &mut Sink) -> Result<()> {
    let mut head = Vec::new();
    stream.take(128).read_to_end(&mut head)?;
    let Some(kind) = kind(&head) else { return Ok(()) };
    let format = match kind {
        Kind::ActionValues => "a ChessBench bag of action values",
        Kind::StateValues => "a ChessBench bag of state values",
        Kind::BehaviouralCloning => "a ChessBench bag of best moves",
    };
    sink.begin_fixed(format, Side::Mover, (Some(Unit::Probability), Unit::Probability.words()))?;
    let mut stream = BufReader::with_capacity(BUFFER_BYTES, head.chain(stream));
    let (mut records, mut count) = (Records::default(), 0);
    loop {
        let goes_on = records.read(kind, &mut stream);
        let is_over = !matches!(goes_on, Ok(true));
        if is_over || records.is_enough() {
            let rest = if is_over { Records::default() } else { records.split_off_last() };
            let (job, first) = (std::mem::replace(&mut records, rest), count + 1);
            count += job.fields.len() as u64;
            sink.push(job.text.len(), move |output| job.parse(kind, first, output))?;
        }
        if !goes_on? {
            break;
        }
    }
    // Damage that put the records out of step would leave another number of bytes.
    let index = 2 + io::copy(&mut stream, &mut io::sink())?;
    ensure!(index >= 8 * count, io::Error::from(io::ErrorKind::UnexpectedEof));
    ensure!(index == 8 * count, "it is damaged, or several bags joined, after record {count}");
    Ok(())
}
