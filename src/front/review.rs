//! Going over a game: a value after each move, and the moves that gave much of it away.

use anyhow::Result;
use shakmaty::{Move, Position};

use crate::chess::{Game, MoveClass, Score, san};
use crate::engine::{NeuralPlayer, Opinion, Player, Turn};
use crate::formats::{Note, PgnGame, pgn_text};

/// A reviewed game names us in the first of these tags that its author has not used.
const REVIEWER_TAGS: [&str; 2] = ["Annotator", "Reviewer"];
const REVIEWER: &str = "chessformer, ";

/// What the player makes of one stage of a game, for the side to move.
#[derive(Clone, Copy)]
pub struct View {
    choice: Option<Move>,
    pub value: f32,
    score: Option<Score>,
}

/// The views of the game after `first` half-moves, and after each later one.
pub fn views(player: &NeuralPlayer, game: &Game, first: usize) -> Result<Vec<View>> {
    let mut views = Vec::new();
    for start in (first..=game.moves().len()).step_by(player.capacity()) {
        let stages: Vec<Game> =
            (start..start + player.capacity()).map_while(|ply| game.stage(ply)).collect();
        let opinions =
            player.think(&stages.iter().map(|game| Turn { game, id: 0 }).collect::<Vec<_>>())?;
        views.extend(opinions.iter().map(|opinion: &Opinion| View {
            choice: opinion.choice,
            value: opinion.value(),
            score: opinion.findings.lines.first().map(|line| player.evaluator().score_of(line)),
        }));
    }
    Ok(views)
}

/// The class of the move that led to stage `ply` and a line of advice, if it was an inaccuracy or worse.
pub fn fault(game: &Game, views: &[View], ply: usize) -> Option<(MoveClass, String)> {
    let before = ply.checked_sub(1)?;
    let better = views[before].choice.filter(|&choice| choice != game.moves()[before])?;
    let class = MoveClass::of((views[before].value + views[ply].value) / 2.0);
    let advice = format!("{class:?}. {} was better.", san(&game.positions()[before], better));
    (class >= MoveClass::Inaccuracy).then_some((class, advice))
}

/// The game as PGN again, with all that its author wrote. Values are `[%eval]` comments from White's
/// side, where the author gave none. The verdicts of an earlier review are replaced.
pub fn annotate(player: &NeuralPlayer, read: &PgnGame) -> Result<String> {
    let (game, views) = (&read.game, views(player, &read.game, 0)?);
    let is_ours =
        |name: &str, value: &str| REVIEWER_TAGS.contains(&name) && value.starts_with(REVIEWER);
    let was_reviewed = read.tags.iter().any(|(name, value)| is_ours(name, &value));
    let notes = |ply: usize| {
        let mut notes: Vec<Note> = read.notes(ply).collect();
        if was_reviewed {
            drop_verdict(&mut notes);
        }
        let has_eval =
            notes.iter().any(|note| matches!(note, Note::Comment(text) if text.contains("[%eval")));
        let score = views[ply].score.filter(|_| ply > 0 && !has_eval);
        let eval =
            score.map(|score| match game.positions()[ply].turn().fold_wb(score, score.negated()) {
                Score::Cp(cp) => format!("[%eval {:.2}]", f64::from(cp) / 100.0),
                Score::Mate(moves) => format!("[%eval #{moves}]"),
            });
        // A move has one mark, and the author's stands. Advice names its class only beside our own.
        let (class, advice) = fault(game, &views, ply).unzip();
        let glyph = class.filter(|_| !notes.iter().any(judges_move)).map(glyph_of);
        let advice = advice.as_deref().map(|advice| {
            advice.split_once(". ").filter(|_| glyph.is_none()).map_or(advice, |(_, better)| better)
        });
        let comment = [eval.as_deref(), advice].into_iter().flatten().collect::<Vec<_>>().join(" ");
        // Padding tells the author's comments from ours, the next time.
        for note in &mut notes {
            if let Note::Comment(text) = note
                && is_verdict(text)
            {
                *text = format!(" {text} ");
            }
        }
        let after_glyphs = notes.iter().take_while(|note| matches!(note, Note::Glyph(_))).count();
        let verdict =
            glyph.into_iter().chain((!comment.is_empty()).then_some(Note::Comment(comment)));
        notes.splice(after_glyphs..after_glyphs, verdict);
        notes
    };
    let kept: Vec<_> = read.tags.iter().filter(|(name, value)| !is_ours(name, value)).collect();
    let tag = REVIEWER_TAGS[usize::from(kept.iter().any(|(name, _)| *name == REVIEWER_TAGS[0]))];
    Ok(pgn_text(
        kept.into_iter().chain([(tag, format!("{REVIEWER}{}", player.name()))]),
        game,
        notes,
    ))
}

fn glyph_of(class: MoveClass) -> Note {
    Note::Glyph(match class {
        MoveClass::Blunder => "$4".into(),
        MoveClass::Mistake => "$2".into(),
        _ => "$6".into(),
    })
}

fn judges_move(note: &Note) -> bool {
    matches!(note, Note::Glyph(text) if text.strip_prefix('$').is_none_or(|number| matches!(number.parse(), Ok(1..=6))))
}

/// Whether a comment has just the shape that `annotate` gives it.
fn is_verdict(comment: &str) -> bool {
    let eval = comment.strip_prefix("[%eval ").and_then(|rest| rest.split_once(']'));
    let words: Vec<_> = eval.map_or(comment, |(_, rest)| rest).split_whitespace().collect();
    let advises = matches!(
        words[..],
        [_, "was", "better."] | ["Inaccuracy." | "Mistake." | "Blunder.", _, "was", "better."]
    );
    comment.trim() == comment && (advises || eval.is_some() && words.is_empty())
}

fn drop_verdict(notes: &mut Vec<Note>) {
    let found =
        notes.iter().position(|note| matches!(note, Note::Comment(text) if is_verdict(text)));
    let Some(at) = found else { return };
    let names_class = matches!(notes.remove(at), Note::Comment(text) if text.contains(". "));
    if names_class && at > 0 && judges_move(&notes[at - 1]) {
        notes.remove(at - 1);
    }
}
