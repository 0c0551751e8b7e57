//! Stockfish's training data: binpacks, and their text form, `.plain`.

use std::io::Read;
use std::num::NonZeroU32;

use anyhow::{Context, Result, ensure};
use sfbinpack::chess::castling_rights::CastlingRights;
use sfbinpack::chess::r#move::MoveType;
use sfbinpack::chess::{color, coords, piecetype::PieceType};
use sfbinpack::{ChunkReader, TrainingDataEntry};
use shakmaty::uci::UciMove;
use shakmaty::{Bitboard, Board, ByColor, ByRole, Chess, Color, Move, Role, Setup, Square};

use super::chain::{Chain, position_of};
use super::pipeline::{Output, Place, Sink};
use super::text::{LineReader, is_blank};
use super::unpack::read_next;
use super::{Rejection, Side, epd};
use crate::chess::{Label, Score, parse_uci};
use crate::support::panics::unless_damaged;

pub const BINPACK_MAGIC: &[u8] = b"BINP";
/// Stockfish's own limit. It writes blocks of about 1 MB.
const MAX_BLOCK_BYTES: usize = 100 << 20;
/// A job ends with the first game that takes it past this, or at eight times as many.
const JOB_ENTRIES: usize = 512;

/// What 100 centipawns are, as Stockfish's trainer reads this data.
const PAWN: f64 = 208.0;
/// A mate in `n` half-moves is `MATE - n`, and no search goes further than `MAX_PLIES`.
const MATE: i32 = 32_000;
const MAX_PLIES: i32 = 246;
/// Marks a position that is there only to join its neighbours.
const NO_SCORE: i32 = 32_002;
/// Some files mark those with 0 instead. A game does not fall to exactly 0 from a lead above this.
const CLEAR_LEAD: i32 = 100;

struct Entry {
    position: Chess,
    played: Option<Move>,
    /// For the mover.
    score: Option<i32>,
    ply: u32,
    is_drawn: bool,
}

fn begin(format: &'static str, sink: &mut Sink) -> Result<()> {
    sink.begin_fixed(format, Side::Mover, (None, "in Stockfish's units, 208 to a pawn"))
}

fn is_enough(entries: usize, begins_game: bool) -> bool {
    entries >= if begins_game { JOB_ENTRIES } else { 8 * JOB_ENTRIES }
}

fn score_of(units: i32) -> Score {
    match MATE - units.saturating_abs() {
        plies @ 0..=MAX_PLIES => Score::mate_in_plies(units.signum() * plies.max(1)),
        _ => Score::Cp((f64::from(units) * 100.0 / PAWN).round() as i32),
    }
}

/// Leaves out the zeros that stand for no score: after a clear lead in a game that was won, as
/// Stockfish's trainer does, or between two such leads.
fn drop_placeholders(entries: &mut [&mut Entry]) {
    for game in entries.chunk_by_mut(|before, entry| before.ply < entry.ply) {
        let lead = |entry: &Entry| {
            entry
                .score
                .filter(|&score| score != 0 && score != NO_SCORE)
                .map(|score| score.abs() > CLEAR_LEAD)
        };
        let (mut leads_later, mut has_led) = (vec![false; game.len() + 1], false);
        for (at, entry) in game.iter().enumerate().rev() {
            leads_later[at] = lead(entry).unwrap_or(leads_later[at + 1]);
        }
        for (entry, leads_later) in game.iter_mut().zip(leads_later) {
            has_led = lead(entry).unwrap_or(has_led);
            if entry.score == Some(0) && has_led && (leads_later || !entry.is_drawn) {
                entry.score = Some(NO_SCORE);
            }
        }
    }
}

fn emit(mut entries: Vec<(Place, Result<Entry, Rejection>)>, output: &mut Output) {
    drop_placeholders(&mut Vec::from_iter(
        entries.iter_mut().filter_map(|(_, entry)| entry.as_mut().ok()),
    ));
    let (mut chain, mut unscored) = (Chain::default(), None);
    for (place, entry) in entries {
        match entry {
            Err(rejection) => output.reject(place, rejection),
            Ok(Entry { position, played, mut score, .. }) => {
                if score.take_if(|score| *score == NO_SCORE).is_some() {
                    unscored.get_or_insert((place, 0)).1 += 1;
                }
                chain.push(
                    Label { best: played, score: score.map(score_of), ..Label::blank(position) },
                    played,
                    output,
                );
            }
        }
    }
    chain.finish(output);
    if let Some((first, count)) = unscored {
        output.leave_out(first, "placeholder for a score (32002, or 0 amid a clear lead)", count);
    }
}

pub fn read_binpack(mut stream: &mut dyn Read, sink: &mut Sink) -> Result<()> {
    begin("a Stockfish binpack", sink)?;
    let (mut block, mut first) = (Vec::new(), 1);
    loop {
        block.clear();
        if !read_next(&mut stream, 8, &mut block)? {
            return Ok(());
        }
        let size = u32::from_le_bytes(block[4..].try_into()?) as usize;
        let is_block = block.starts_with(BINPACK_MAGIC) && size <= MAX_BLOCK_BYTES;
        ensure!(is_block, "it is damaged after record {}", first - 1);
        block.resize(size, 0);
        stream.read_exact(&mut block)?;
        let mut reader = ChunkReader::default();
        let mut held: Option<TrainingDataEntry> = None;
        while held.is_some() || reader.has_next(&block) {
            let mut entries = Vec::from_iter(held.take());
            let decode = || {
                while held.is_none() && reader.has_next(&block) {
                    let entry = reader.next(&block);
                    let follows =
                        entries.last().is_some_and(|last| last.ply.wrapping_add(1) == entry.ply);
                    if is_enough(entries.len(), !follows) {
                        held = Some(entry)
                    } else {
                        entries.push(entry)
                    }
                }
                Ok(())
            };
            unless_damaged(decode)
                .with_context(|| format!("record {}", first + entries.len() as u64))?;
            let numbers = first..;
            first += entries.len() as u64;
            sink.push(size_of_val(&entries[..]), move |output| {
                emit(numbers.map(Place::Record).zip(entries.iter().map(convert)).collect(), output);
            })?;
        }
    }
}

fn convert(
    &TrainingDataEntry { ref pos, mv, score, ply, result }: &TrainingDataEntry,
) -> Result<Entry, Rejection> {
    let square = |square: coords::Square| Square::try_from(square.index()).ok();
    let colour = |side: Color| side.fold_wb(color::Color::White, color::Color::Black);
    let by_role = ByRole::new_with(|role| {
        Bitboard(pos.pieces_bb_type(PieceType::from_ordinal(role as u8 - 1)).bits())
    });
    let by_colour = ByColor::new_with(|side| Bitboard(pos.pieces_bb(colour(side)).bits()));
    let rooks = [
        (CastlingRights::WHITE_KING_SIDE, Square::H1),
        (CastlingRights::WHITE_QUEEN_SIDE, Square::A1),
        (CastlingRights::BLACK_KING_SIDE, Square::H8),
        (CastlingRights::BLACK_QUEEN_SIDE, Square::A8),
    ];
    let rooks = rooks.into_iter().filter(|&(right, _)| pos.castling_rights().contains(right));
    let position = position_of(Setup {
        board: Board::try_from_bitboards(by_role, by_colour)
            .map_err(|error| Rejection::of_fen(error.into()))?,
        turn: Color::from_white(pos.side_to_move() == color::Color::White),
        castling_rights: rooks.map(|(_, rook)| rook).collect(),
        ep_square: square(pos.ep_square()),
        halfmoves: pos.rule50_counter().into(),
        fullmoves: NonZeroU32::MIN.saturating_add(u32::from(ply) / 2),
        ..Setup::empty()
    })?;
    let promoted =
        (mv.mtype() == MoveType::Promotion).then(|| mv.promoted_piece().piece_type().ordinal());
    let promotion = promoted.and_then(|ordinal| Role::try_from(ordinal + 1).ok());
    let squares = square(mv.from()).zip(square(mv.to())).filter(|(from, to)| from != to);
    let played = squares.map(|(from, to)| {
        let named = UciMove::Normal { from, to, promotion };
        named
            .to_move(&position)
            .map_err(|_| Rejection::of_move(format_args!("{named} is not legal")))
    });
    Ok(Entry {
        played: played.transpose()?,
        position,
        score: Some(score.into()),
        ply: ply.into(),
        is_drawn: result == 0,
    })
}

/// Records of the lines `fen`, `move`, `score`, `ply`, `result` and `e`.
#[derive(Default)]
pub struct PlainReader {
    /// The number of each record's first line, and its lines.
    records: Vec<(u64, Vec<String>)>,
    is_open: bool,
}

impl PlainReader {
    pub fn recognise(line: &str) -> Option<Self> {
        let (key, value) = field(line);
        (key.eq_ignore_ascii_case("fen") && epd::begins_with_board(value)).then(Self::default)
    }

    fn flush(&mut self, sink: &mut Sink) -> Result<()> {
        let records = std::mem::take(&mut self.records);
        sink.push(128 * records.len(), move |output| {
            let parse = |(number, lines): (u64, Vec<String>)| {
                (Place::Line(number), parse_plain(&lines, Place::Line(number), output))
            };
            emit(records.into_iter().map(parse).collect(), output);
        })
    }
}

impl LineReader for PlainReader {
    fn begin(&mut self, sink: &mut Sink) -> Result<()> {
        begin("Stockfish's .plain text", sink)
    }

    fn push(&mut self, line: String, number: u64, sink: &mut Sink) -> Result<()> {
        const MOST_LINES: usize = 16;
        let key = field(&line).0;
        if key.eq_ignore_ascii_case("e") || is_blank(&line) {
            self.is_open &= is_blank(&line);
            return Ok(());
        }
        let last = self.records.last_mut().map(|(_, lines)| lines);
        match last {
            Some(lines)
                if self.is_open && !key.eq_ignore_ascii_case("fen") && lines.len() < MOST_LINES =>
            {
                lines.push(line)
            }
            _ => {
                // The move number, which is last, falls where a game begins.
                let moves =
                    |fen: &str| fen.rsplit(' ').next().and_then(|last| last.parse::<u32>().ok());
                let begins_game = last.is_some_and(|lines| moves(&line) < moves(&lines[0]));
                if is_enough(self.records.len(), begins_game) {
                    self.flush(sink)?;
                }
                self.records.push((number, vec![line]));
                self.is_open = true;
            }
        }
        Ok(())
    }

    fn finish(&mut self, is_whole: bool, sink: &mut Sink) -> Result<()> {
        self.records.pop_if(|_| self.is_open && !is_whole);
        self.flush(sink)
    }
}

fn field(line: &str) -> (&str, &str) {
    let (key, value) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    (key.trim_end_matches(':'), value.trim())
}

fn parse_plain(lines: &[String], place: Place, output: &mut Output) -> Result<Entry, Rejection> {
    const KEYS: [&str; 5] = ["fen", "move", "score", "ply", "result"];
    let mut values = [None; KEYS.len()];
    for line in lines {
        let (key, value) = field(line);
        let known = KEYS.iter().position(|known| known.eq_ignore_ascii_case(key));
        if known.is_none_or(|at| values[at].replace(value).is_some()) {
            return Err(Rejection::of_label(format_args!(
                "{line:?} does not belong in the record"
            )));
        }
    }
    let [fen, played, score, ply, result] = values;
    let position = epd::position(fen.unwrap_or_default(), place, output)?.position;
    let played = played.filter(|text| !["0000", "a1a1", "(none)"].contains(text));
    let played =
        played.map(|text| parse_uci(&position, text).map_err(Rejection::of_move)).transpose()?;
    let score = score.map(|text| {
        let units = crate::support::text::as_typed(text).parse::<i16>().map(i32::from);
        units.map_err(|_| Rejection::of_label(format_args!("{text:?} is not a whole score")))
    });
    let ply = ply.and_then(|ply| ply.parse().ok()).unwrap_or(0);
    Ok(Entry {
        position,
        played,
        score: score.transpose()?,
        ply,
        is_drawn: result.is_none_or(|result| result == "0"),
    })
}
