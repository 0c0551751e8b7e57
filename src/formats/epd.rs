//! Positions as FEN or EPD, one a line, and what test suites say of their moves.

use anyhow::Result;
use shakmaty::{Chess, Move, Position};

use super::numbers::RawScore;
use super::pipeline::{Event, Output, Place, Sink};
use super::text::{LineReader, is_blank};
use super::{Annotation, Item, Reading, Rejection, Side, Unit};
use crate::chess::{Label, ParsedFen, Score, parse_fen, parse_move};

/// In `ce`, a mate in `n` half-moves is `MATE - n`, and anything past `LARGEST_CP` is a mate.
const MATE: i32 = 32_767;
const LARGEST_CP: i32 = 32_000;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Grades {
    #[default]
    None,
    /// The mover's win probability after each move, as in ChessBench.
    Chances(Vec<(Move, f32)>),
    /// The points that each good move earns.
    Points(Vec<(Move, f32)>),
    /// Any move but these is right.
    Avoid(Vec<Move>),
}

impl Grades {
    /// The points of an EPD's best move, as the Strategic Test Suite counts them.
    pub const FULL_POINTS: f32 = 10.0;
}

pub fn begins_with_board(text: &str) -> bool {
    text.split_whitespace().next().is_some_and(|word| word.matches('/').count() >= 6)
}

/// Reads a FEN, and reports what had to be mended.
pub fn position(fen: &str, place: Place, output: &mut Output) -> Result<ParsedFen, Rejection> {
    let parsed = parse_fen(fen).map_err(Rejection::of_fen)?;
    if parsed.dropped_castling {
        output.event(Event::Mended(place, "impossible castling right"));
    }
    Ok(parsed)
}

/// Shows `take` each of the rows that share a FEN, and returns the position if it took any.
pub fn each_row<T>(
    fen: &str,
    rows: impl Iterator<Item = (Place, T)>,
    output: &mut Output,
    mut take: impl FnMut(&Chess, Place, T, &mut Output) -> Result<(), Rejection>,
) -> Option<Chess> {
    let (mut parsed, mut has_taken) = (None, false);
    for (place, row) in rows {
        let taken = match parsed.get_or_insert_with(|| position(fen, place, output)) {
            Ok(parsed) => take(&parsed.position, place, row, output),
            Err(rejection) => Err(rejection.clone()),
        };
        has_taken |= taken.map_err(|rejection| output.reject(place, rejection)).is_ok();
    }
    Some(parsed?.ok().filter(|_| has_taken)?.position)
}

pub struct EpdReader;

impl EpdReader {
    pub fn recognise(line: &str) -> Option<Self> {
        begins_with_board(line).then_some(Self)
    }
}

impl LineReader for EpdReader {
    fn begin(&mut self, sink: &mut Sink) -> Result<()> {
        let (unit, side) =
            (sink.hints.unit.unwrap_or(Unit::Cp), sink.hints.side.unwrap_or(Side::Mover));
        let scores = Some(format!("any `ce` is {}, {}", unit.words(), side.words()));
        sink.event(Event::Reading(Reading { scores, ..Reading::of("FEN or EPD lines") }))
    }

    fn push(&mut self, line: String, number: u64, sink: &mut Sink) -> Result<()> {
        if is_blank(&line) {
            return Ok(());
        }
        sink.push(line.len(), move |output| {
            let parsed = parse(&line, Place::Line(number), output);
            output.parsed(Place::Line(number), parsed);
        })
    }
}

/// The operations of an EPD line, each as its words: the opcode, and then the operands.
struct Operations<'a>(Vec<Vec<&'a str>>);

impl<'a> Operations<'a> {
    fn of(text: &'a str) -> Self {
        let mut is_quoted = false;
        let operations = text.split(|c| {
            is_quoted ^= "\"“”".contains(c);
            c == ';' && !is_quoted
        });
        let words = |operation: &'a str| {
            let words = operation.split(|c: char| c.is_whitespace() || "\"“”,|".contains(c));
            words.filter(|word| !word.is_empty()).collect::<Vec<_>>()
        };
        Self(operations.map(words).filter(|words| !words.is_empty()).collect())
    }

    fn operands(&self, opcode: &str) -> &[&'a str] {
        let found = self.0.iter().find(|words| words[0].eq_ignore_ascii_case(opcode));
        found.map_or(&[], |words| &words[1..])
    }

    fn moves(&self, opcode: &str, position: &Chess) -> Result<Vec<Move>> {
        let mut moves = Vec::new();
        for text in self.operands(opcode) {
            let legal = parse_move(position, text)?;
            moves.extend((!moves.contains(&legal)).then_some(legal));
        }
        Ok(moves)
    }

    /// The moves in `c9` with the points in `c8`, else `c0 "f5=10, Bf2=3"`.
    fn points(&self, position: &Chess) -> Option<Vec<(Move, f32)>> {
        let graded = |(text, points): (&str, &str)| {
            Some((
                parse_move(position, text).ok()?,
                points.parse().ok().filter(|points: &f32| points.is_finite())?,
            ))
        };
        let operands = |opcode| self.operands(opcode).iter().copied();
        let readings: [Option<Vec<_>>; 2] = [
            operands("c9").zip(operands("c8")).map(graded).collect(),
            operands("c0").map(|entry| entry.rsplit_once('=').and_then(graded)).collect(),
        ];
        readings.into_iter().flatten().find(|moves| !moves.is_empty())
    }

    /// `Some(None)` is a score that cannot be read.
    fn score(&self, unit: Option<Unit>) -> Option<Option<Score>> {
        if let [moves] = self.operands("dm") {
            return Some(moves.parse().ok().map(Score::Mate));
        }
        Some(match (self.operands("ce"), unit) {
            ([], _) => return None,
            ([text], None | Some(Unit::Cp))
                if let Some(RawScore::Number(cp)) = RawScore::parse(text) =>
            {
                let whole =
                    Some(cp as i32).filter(|_| cp.fract() == 0.0 && cp.abs() <= MATE.into());
                whole.map(|cp| match cp.abs() {
                    ..=LARGEST_CP => Score::Cp(cp),
                    mate => Score::mate_in_plies(cp.signum() * (MATE - mate).max(1)),
                })
            }
            ([text], _) => match RawScore::parse(text) {
                Some(RawScore::Mate(moves)) => Some(Score::Mate(moves)),
                Some(RawScore::Number(number)) => {
                    unit.and_then(|unit| unit.score(number, Score::SLOPE))
                }
                _ => None,
            },
            _ => None,
        })
    }
}

fn parse(line: &str, place: Place, output: &mut Output) -> Result<Item, Rejection> {
    let ParsedFen { position, length, .. } = position(line, place, output)?;
    let operations = Operations::of(&line[length..]);
    let has_no_opcode = |words: &&Vec<&str>| {
        !words[0].starts_with(char::is_alphabetic)
            || words[0].contains(|c: char| c.is_ascii_digit()) && words.len() == 1
    };
    let columns = operations.0.iter().filter(has_no_opcode).count();
    output.leave_out(
        place,
        "column after a position (a header, such as fen,cp, says what it is)",
        columns as u64,
    );
    let mut moves = |opcode| {
        let moves = operations.moves(opcode, &position);
        moves
            .inspect_err(|_| output.leave_out(place, "move in an EPD line that is not legal", 1))
            .unwrap_or_default()
    };
    let (best, avoided) = (moves("bm"), moves("am"));
    let full_points = (!best.is_empty())
        .then(|| best.iter().map(|&legal| (legal, Grades::FULL_POINTS)).collect());
    let grades = match operations.points(&position).or(full_points) {
        Some(points) => Grades::Points(points),
        None if avoided.is_empty() => Grades::None,
        None => Grades::Avoid(avoided),
    };
    let score = operations.score(output.hints.unit);
    output.leave_out(
        place,
        "`ce` that is not whole centipawns (--score-unit says what it is)",
        (score == Some(None)).into(),
    );
    let side = output.hints.side.unwrap_or(Side::Mover);
    let score = score.flatten().map(|score| side.for_mover(score, position.turn()));
    let predicted = ["pm", "sm", "pv"]
        .iter()
        .find_map(|opcode| parse_move(&position, operations.operands(opcode).first()?).ok());
    let label = match best[..] {
        [] | [_] => {
            Label { best: best.first().copied().or(predicted), score, ..Label::blank(position) }
        }
        _ => Label {
            score,
            ..Label::of_policy(position.into(), best.iter().map(|&legal| (legal, 1.0)).collect())
        },
    };
    let depth = operations.operands("acd").first().and_then(|depth| depth.parse().ok());
    Ok(Item::of_label(Annotation { depth, grades, ..label.into() }))
}
