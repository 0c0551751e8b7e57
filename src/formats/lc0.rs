//! Leela Chess Zero's training chunks, version 6: a position, the search's visits and its value.

use std::io::Read;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use shakmaty::{
    Bitboard, Board, ByColor, ByRole, Chess, Color, Move, Position, Role, Setup, Square, attacks,
};

use super::chain::{Chain, position_of};
use super::pipeline::{Output, Place, Sink};
use super::unpack::read_next;
use super::{Rejection, Side, Unit};
use crate::chess::{Label, Score, Situation};

const VERSION: u32 = 6;
const RECORD_BYTES: usize = 8356;
/// Longer than any game, and a file mostly holds one.
const JOB_RECORDS: usize = 512;

// Where the fields of a record begin.
const INPUT_FORMAT: usize = 4;
const POLICY: usize = 8;
const PLANES: usize = POLICY + 4 * 1858;
const CASTLING: usize = PLANES + 8 * 104;
const TURN_OR_EN_PASSANT: usize = CASTLING + 4;
const CLOCK: usize = CASTLING + 5;
const FLAGS: usize = CASTLING + 6;
const BEST_VALUE: usize = CASTLING + 12;
const PLAYED: usize = CASTLING + 72;
const BEST: usize = PLAYED + 2;

/// The planes of one position: the mover's six kinds of piece, the other side's, and repetition.
const PLANES_A_BOARD: usize = 13;
/// The first has flags for castling, the others the rook's file, and those from 3 on turn the board.
const INPUT_FORMATS: [u32; 7] = [1, 2, 3, 4, 5, 132, 133];

/// A move's place in the policy, by its squares with the mover at the bottom, and then by what a
/// pawn becomes: a queen, a rook, a bishop, or a knight, which shares the place of any other move.
static PLACES: LazyLock<Vec<[u16; 4]>> = LazyLock::new(|| {
    let (mut places, mut next) = (vec![[0; 4]; 64 * 64], 0..);
    let at = |from: Square, to: Square| 64 * usize::from(from) + usize::from(to);
    for from in Square::ALL {
        for to in attacks::queen_attacks(from, Bitboard::EMPTY) | attacks::knight_attacks(from) {
            places[at(from, to)] = [next.next().unwrap_or(0); 4];
        }
    }
    for from in Bitboard::from(shakmaty::Rank::Seventh) {
        for to in attacks::king_attacks(from) & shakmaty::Rank::Eighth {
            places[at(from, to)][..3].fill_with(|| next.next().unwrap_or(0));
        }
    }
    places
});

/// Whether these are the first bytes of a chunk, of any version.
pub fn begins(head: &[u8]) -> bool {
    matches!(head, [3..=7, 0, 0, 0, ..])
}

pub fn read(mut stream: &mut dyn Read, sink: &mut Sink) -> Result<()> {
    let scale = "the search's value from -1 to 1";
    sink.begin_fixed("Lc0's training data", Side::Mover, (Some(Unit::Value), scale))?;
    for first in (1u64..).step_by(JOB_RECORDS) {
        let mut bytes = Vec::with_capacity(JOB_RECORDS * RECORD_BYTES / 4);
        let mut goes_on = Ok(true);
        while bytes.len() < JOB_RECORDS * RECORD_BYTES && matches!(goes_on, Ok(true)) {
            goes_on = read_next(&mut stream, RECORD_BYTES, &mut bytes);
        }
        for (record, number) in bytes.chunks(RECORD_BYTES).zip(first..) {
            let version = u32::from_le_bytes(Record(record).bytes(0));
            ensure!(
                version == VERSION,
                "record {number} is of version {version}, and only Lc0's version 6 is read"
            );
        }
        sink.push(bytes.len() / 16, move |output| parse(&bytes, first, output))?;
        if !goes_on? {
            break;
        }
    }
    Ok(())
}

fn parse(bytes: &[u8], first: u64, output: &mut Output) {
    let mut chain = Chain::default();
    for (record, number) in bytes.chunks(RECORD_BYTES).zip(first..) {
        match Record(record).label(&chain) {
            Ok((label, played)) => chain.push(label, played, output),
            Err(rejection) => output.reject(Place::Record(number), rejection),
        }
    }
    chain.finish(output);
}

type Reflection = fn(Bitboard) -> Bitboard;

#[derive(Clone, Copy)]
struct Record<'a>(&'a [u8]);

impl Record<'_> {
    fn bytes<const N: usize>(self, at: usize) -> [u8; N] {
        std::array::from_fn(|byte| self.0[at + byte])
    }

    fn input_format(self) -> u32 {
        u32::from_le_bytes(self.bytes(INPUT_FORMAT))
    }

    fn is_canonical(self) -> bool {
        self.input_format() >= 3
    }

    fn turn(self) -> Color {
        Color::from_white(
            if self.is_canonical() { self.0[FLAGS] & 128 } else { self.0[TURN_OR_EN_PASSANT] } == 0,
        )
    }

    /// The reflections that take the real board to the record's, in order. Each is its own inverse.
    fn reflections(self) -> impl DoubleEndedIterator<Item = Reflection> {
        let flags = if self.is_canonical() { self.0[FLAGS] } else { 0 };
        let all: [(bool, Reflection); 4] = [
            (self.turn().is_black(), Bitboard::flip_vertical),
            (flags & 1 != 0, Bitboard::flip_horizontal),
            (flags & 2 != 0, Bitboard::flip_vertical),
            (flags & 4 != 0, Bitboard::flip_anti_diagonal),
        ];
        all.into_iter().filter_map(|(applies, reflect)| applies.then_some(reflect))
    }

    fn on_real_board(self, squares: Bitboard) -> Bitboard {
        self.reflections().rev().fold(squares, |squares, reflect| reflect(squares))
    }

    fn plane(self, index: usize) -> Bitboard {
        // The bits of each rank are stored in reverse.
        self.on_real_board(
            Bitboard(u64::from_le_bytes(self.bytes(PLANES + 8 * index))).flip_horizontal(),
        )
    }

    fn position(self) -> Result<Chess, Rejection> {
        let turn = self.turn();
        let of_side =
            |first: usize| (first..first + 6).fold(Bitboard::EMPTY, |all, at| all | self.plane(at));
        let by_colour = ByColor::new_with(|side| of_side(if side == turn { 0 } else { 6 }));
        let by_role =
            ByRole::new_with(|role| self.plane(role as usize - 1) | self.plane(role as usize + 5));
        // The mover's long and short castling, and then the other side's.
        let rights = self.bytes::<4>(CASTLING).map(u64::from).into_iter().enumerate();
        let rook = |(at, right): (usize, u64)| {
            let files = if self.input_format() == 1 { right.min(1) << (at % 2 * 7) } else { right };
            files << (at / 2 * 56)
        };
        let passed_over = match self.is_canonical() {
            true => self.on_real_board(Bitboard(u64::from(self.0[TURN_OR_EN_PASSANT]) << 40)),
            false => {
                let (now, before, step) =
                    (self.plane(6), self.plane(PLANES_A_BOARD + 6), turn.fold_wb(8, -8));
                (now & !before).shift(step) & (before & !now).shift(-step)
            }
        };
        position_of(Setup {
            board: Board::try_from_bitboards(by_role, by_colour)
                .map_err(|error| Rejection::of_fen(error.into()))?,
            turn,
            castling_rights: self
                .on_real_board(Bitboard(rights.map(rook).fold(0, |all, rook| all | rook))),
            ep_square: passed_over.single_square(),
            halfmoves: self.0[CLOCK].into(),
            ..Setup::empty()
        })
    }

    /// Castling is the king's move to its rook, for Lc0 as for shakmaty.
    fn place(self, legal: Move) -> u16 {
        let seen = |square: Square| {
            self.reflections()
                .fold(Bitboard::from(square), |squares, reflect| reflect(squares))
                .0
                .trailing_zeros()
        };
        let promoted = [Role::Queen, Role::Rook, Role::Bishop]
            .iter()
            .position(|&role| Some(role) == legal.promotion());
        PLACES[(64 * legal.from().map_or(0, seen) + seen(legal.to())) as usize]
            [promoted.unwrap_or(3)]
    }

    /// The label, and the move that was played.
    fn label(self, chain: &Chain) -> Result<(Label, Option<Move>), Rejection> {
        if !INPUT_FORMATS.contains(&self.input_format()) {
            return Err(Rejection::of_label(format_args!(
                "input format {} is not known",
                self.input_format()
            )));
        }
        if self.0[FLAGS] & 64 != 0 {
            return Err(Rejection::new(
                "record marked for deletion",
                "Lc0's rescorer marked it for deletion",
            ));
        }
        let position = self.position()?;
        // A record has no move number, and the game so far has.
        let numbered =
            chain.expects(&position).filter(|next| next.halfmoves() == position.halfmoves());
        let position = numbered.cloned().unwrap_or(position);
        let (mut named, mut policy) = ([None; 2], Vec::with_capacity(64));
        for legal in position.legal_moves() {
            let place = self.place(legal);
            for (found, at) in named.iter_mut().zip([BEST, PLAYED]) {
                *found = found.or((place == u16::from_le_bytes(self.bytes(at))).then_some(legal));
            }
            policy.push((legal, f32::from_le_bytes(self.bytes(POLICY + 4 * usize::from(place)))));
        }
        // An illegal move has -1.
        let total: f32 = policy.iter().map(|(_, share)| share).sum();
        if !(0.99..1.01).contains(&total) || policy.iter().any(|&(_, share)| share < 0.0) {
            return Err(Rejection::of_label("its policy is not one over the legal moves"));
        }
        let value = f32::from_le_bytes(self.bytes(BEST_VALUE));
        if !(-1.001..1.001).contains(&value) {
            return Err(Rejection::of_label(format_args!("its value is {value}")));
        }
        let repetitions = 1 + u8::from(self.plane(PLANES_A_BOARD - 1).any());
        let label = Label::of_policy(Situation { position, repetitions }, policy);
        let ([best, played], score) = (named, Some(Score::of_value(value.into(), Score::SLOPE)));
        Ok((Label { best: best.or(label.best), score, ..label }, played))
    }
}
