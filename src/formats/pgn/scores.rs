//! From a game's comments to a score for each position, with the side and unit settled game by game.

use shakmaty::{Color, Position};

use super::comments::{self, Eval, Form, Said, Search};
use super::{Mark, PgnGame};
use crate::chess::{Game, Score, has_legal_move, material_lead};
use crate::formats::evidence::Votes;
use crate::formats::numbers::RawScore;
use crate::formats::pipeline::{Output, Place};
use crate::formats::{Side, Unit};

/// What a game's comments say of one position.
#[derive(Clone, Copy, Debug, Default)]
pub struct Verdict {
    /// For the mover.
    pub score: Option<Score>,
    pub depth: Option<u32>,
    /// The move that was played here came from an opening book, and is no engine's choice.
    pub is_book: bool,
}

/// Scores that are not kept, by reason.
#[derive(Default)]
struct LeftOut(Vec<(&'static str, u64)>);

impl LeftOut {
    fn add(&mut self, reason: &'static str, count: usize) {
        match self.0.iter_mut().find(|(known, _)| *known == reason) {
            Some((_, total)) => *total += count as u64,
            None => self.0.extend((count > 0).then_some((reason, count as u64))),
        }
    }
}

pub fn read(read: &mut PgnGame, place: Place, output: &mut Output) {
    let (game, mut left_out) = (&read.game, LeftOut::default());
    // An eval is listed by the position that it follows, and the rest by the one in which the move was made.
    let (mut evals, mut searches, mut books, mut placeholders, mut unknown) =
        (vec![], vec![], vec![], vec![], vec![]);
    for &(ply, ref mark) in &read.marks {
        match mark {
            Mark::Comment(range) => {
                let comment = &read.text[range.clone()];
                match comments::eval(comment) {
                    Some(Some(eval)) => evals.push((ply, eval)),
                    Some(None) => unknown.push(ply),
                    None => {}
                }
                match (comments::said(comment), ply.checked_sub(1)) {
                    (Said::Search(search), Some(before)) => searches.push((before, search)),
                    (Said::Book, Some(before)) => books.push(before),
                    (Said::Placeholder, Some(before)) => placeholders.push(before),
                    (Said::Unknown | Said::Search(_), _) => unknown.push(ply),
                    _ => {}
                }
            }
            Mark::Variation(range) | Mark::Rest(range) => {
                let comments = read.text[range.clone()]
                    .split('{')
                    .skip(1)
                    .filter_map(|text| text.split('}').next());
                let has_score = |text: &&str| {
                    comments::eval(text).is_some()
                        || matches!(comments::said(text), Said::Search(_))
                };
                left_out.add("score outside the main line", comments.filter(has_score).count());
                left_out.add(
                    "line of analysis after a null move",
                    matches!(mark, Mark::Rest(_)).into(),
                );
            }
            Mark::Glyph(_) | Mark::Suffix(_) => {}
        }
    }
    // Lichess repeats an eval in words beside it.
    unknown.retain(|ply| evals.binary_search_by_key(ply, |&(at, _)| at).is_err());
    left_out.add("score in a comment of a form that is not known", unknown.len());

    if evals.len() + searches.len() + books.len() + placeholders.len() > 0 {
        let mut scorer =
            Scorer { game, verdicts: vec![Verdict::default(); game.positions().len()], left_out };
        let first_search =
            searches.first().filter(|_| is_between_engines(&searches)).map_or(0, |&(ply, _)| ply);
        let opening =
            placeholders.iter().zip(0..).take_while(|&(&ply, expected)| ply == expected).count();
        books
            .into_iter()
            .chain(0..first_search.max(opening))
            .for_each(|ply| scorer.verdicts[ply].is_book = true);
        let unsearched = placeholders.iter().filter(|&&ply| !scorer.verdicts[ply].is_book).count();
        scorer.left_out.add("score of 0 from an engine that did not search", unsearched);
        let of_searches = scorer.take_searches(&searches, output);
        let of_evals = scorer.take_evals(&evals, output);
        (read.verdicts, read.score_form, left_out) =
            (scorer.verdicts, of_searches.or(of_evals), scorer.left_out);
    }
    left_out.0.into_iter().for_each(|(reason, count)| output.leave_out(place, reason, count));
}

/// Whether both sides give their times. The moves before the first such comment are then a book's.
fn is_between_engines(searches: &[(usize, Search)]) -> bool {
    let is_timed = |search: Search| search.form != Form::Untimed;
    [0, 1].map(|parity| searches.iter().any(|&(ply, search)| ply % 2 == parity && is_timed(search)))
        == [true; 2]
}

struct Scorer<'a> {
    game: &'a Game,
    verdicts: Vec<Verdict>,
    left_out: LeftOut,
}

impl Scorer<'_> {
    fn turn(&self, ply: usize) -> Color {
        self.game.positions()[ply].turn()
    }

    fn set(&mut self, ply: usize, score: Score, depth: Option<u32>) {
        let verdict = &mut self.verdicts[ply];
        if ply == self.game.moves().len() && !has_legal_move(self.game.position()) {
            self.left_out.add("score of a position in which the game is over", 1);
        } else if verdict.score.is_some() {
            self.left_out.add("second score for one position", 1);
        } else {
            (verdict.score, verdict.depth) = (Some(score), depth);
        }
    }

    /// Returns how they were read.
    fn take_searches(&mut self, searches: &[(usize, Search)], output: &Output) -> Option<String> {
        // A game's comments may mix forms, as CCC's do where an engine has moved at once.
        let count = |form| searches.iter().filter(|(_, search)| search.form == form).count();
        let forms = [Form::Cutechess, Form::Tcec, Form::EarlyTcec, Form::Timed, Form::Untimed];
        let mut forms: Vec<Form> = forms.into_iter().filter(|&form| count(form) > 0).collect();
        forms.sort_by_key(|&form| count(form));
        let mut described = None;
        for form in forms {
            let own: Vec<_> =
                searches.iter().copied().filter(|(_, search)| search.form == form).collect();
            let side = match (form, output.hints.side) {
                (Form::Tcec, Some(Side::Mover)) => {
                    self.left_out
                        .add("score in `wv`, which is White's whatever --scores says", own.len());
                    continue;
                }
                (Form::Tcec, _) => form.side(),
                (_, said) => said.or_else(|| self.side_of(&own, form.side())),
            };
            if output.hints.unit.is_some_and(|unit| unit != Unit::Pawns) {
                self.left_out.add(
                    "score of an engine's, which is in pawns whatever --score-unit says",
                    own.len(),
                );
                continue;
            }
            // An annotator's score is of the position that it follows.
            let is_after = form == Form::Untimed && side == Some(Side::White);
            for (ply, Search { score, depth, .. }) in own {
                let ply = ply + usize::from(is_after);
                let is_plain = self.turn(ply).is_white() || score == Score::Cp(0);
                match side.or(is_plain.then_some(Side::Mover)) {
                    Some(side) => self.set(ply, side.for_mover(score, self.turn(ply)), depth),
                    None => self.left_out.add(
                        "score whose side is in doubt (--scores white or mover says which)",
                        1,
                    ),
                }
            }
            described = Some(format!(
                "{}, in pawns {}",
                form.name(),
                side.map_or("from a side that is in doubt", Side::words)
            ));
        }
        described
    }

    /// Two engines mostly agree on who is ahead, and all but surely when one is far ahead.
    fn side_of(&self, searches: &[(usize, Search)], usual: Option<Side>) -> Option<Side> {
        let (mut firm, mut loose) = (Votes::default(), Votes::default());
        for (at, &(ply, search)) in
            searches.iter().enumerate().filter(|(_, (ply, _))| self.turn(*ply).is_black())
        {
            let score = search.score.centipawns();
            let mut neighbours = searches[at.saturating_sub(1)..].iter().take(3);
            match neighbours.find(|(other, _)| other.abs_diff(ply) == 1) {
                Some((_, white)) => {
                    firm.add(score, -white.score.centipawns(), 200);
                    loose.add(score, -white.score.centipawns(), 50);
                }
                None => loose.add(score, material_lead(&self.game.positions()[ply]), 200),
            }
        }
        firm.winner(1, 4).or(match usual {
            Some(usual) => {
                Some(usual).filter(|_| loose.winner(10, 10).is_none_or(|found| found == usual))
            }
            None => loose.winner(3, 10),
        })
    }

    /// Returns how they were read.
    fn take_evals(&mut self, evals: &[(usize, Eval)], output: &Output) -> Option<String> {
        evals.first()?;
        let (unit, side) = (
            output.hints.unit.or_else(|| unit_of(evals)),
            output.hints.side.unwrap_or(Side::White),
        );
        for &(ply, Eval { score, depth, has_decimal_comma, .. }) in evals {
            let score = match score {
                RawScore::Mate(moves) => Some(Score::Mate(moves)),
                _ if has_decimal_comma => None,
                RawScore::Number(number) | RawScore::Grouped(number) => {
                    unit.and_then(|unit| unit.score(number, Score::SLOPE))
                }
                RawScore::Percent(_) => None,
            };
            match score {
                Some(score) => self.set(ply, side.for_mover(score, self.turn(ply)), depth),
                None => self
                    .left_out
                    .add("score whose unit is in doubt (--score-unit cp or pawns says which)", 1),
            }
        }
        Some(format!(
            "[%eval], in {} {}",
            unit.map_or("a unit that is in doubt", Unit::words),
            side.words()
        ))
    }
}

/// Pawns have decimals. ChessBase writes whole centipawns with a depth, and others without one.
fn unit_of(evals: &[(usize, Eval)]) -> Option<Unit> {
    let numbers: Vec<_> = evals
        .iter()
        .filter_map(|&(_, eval)| {
            if let RawScore::Number(number) = eval.score {
                Some((number.abs(), eval))
            } else {
                None
            }
        })
        .collect();
    if evals.iter().any(|(_, eval)| eval.has_decimals)
        || numbers.iter().all(|&(size, eval)| size == 0.0 && eval.depth.is_none())
    {
        return Some(Unit::Pawns);
    }
    // With a decimal comma, `0,25` would look like no lead at depth 25.
    let could_be_comma =
        numbers.iter().all(|&(size, eval)| size < 10.0 && eval.depth.is_none_or(|depth| depth > 9));
    let is_large = 2 * numbers.iter().filter(|&&(size, _)| size >= 15.0).count() >= numbers.len();
    let has_depths = numbers.iter().all(|(_, eval)| eval.depth.is_some());
    let has_comma = numbers.iter().any(|(_, eval)| eval.has_decimal_comma);
    (!has_comma && (is_large || has_depths && !could_be_comma)).then_some(Unit::Cp)
}
