//! A game as PGN again, with a value after each move and its mistakes marked.

use anyhow::Result;
use shakmaty::Position;

use crate::chess::{Game, MoveClass, Score, san};
use crate::engine::{NeuralPlayer, Opinion, Player, Turn};
use crate::formats::{PgnGame, Remark, pgn_text};

/// The main line and the tags are kept. Values are `[%eval]` comments, from White's side.
pub fn annotate(player: &NeuralPlayer, PgnGame { game, tags, .. }: &PgnGame) -> Result<String> {
    let (mut stages, mut opinions) = (game.stages(), Vec::new());
    while opinions.len() < game.positions().len() {
        let batch: Vec<Game> = stages.by_ref().take(player.capacity()).collect();
        opinions.extend(
            player.think(&batch.iter().map(|game| Turn { game, id: 0 }).collect::<Vec<_>>())?,
        );
    }
    let remark = |ply: usize| {
        let Some(before) = ply.checked_sub(1) else { return Remark::default() };
        let better = opinions[before].choice.filter(|&choice| choice != game.moves()[before]);
        let loss = (opinions[before].value() + opinions[ply].value()) / 2.0;
        let verdict = better.and_then(|better| {
            let (glyph, word) = match MoveClass::of(loss) {
                MoveClass::Inaccuracy => (6, "Inaccuracy"),
                MoveClass::Mistake => (2, "Mistake"),
                MoveClass::Blunder => (4, "Blunder"),
                _ => return None,
            };
            Some((glyph, format!("{word}. {} was better.", san(&game.positions()[before], better))))
        });
        let (glyph, words) = verdict.unzip();
        let is_white = game.positions()[ply].turn().is_white();
        let parts: Vec<String> =
            eval_comment(player, &opinions[ply], is_white).into_iter().chain(words).collect();
        Remark { glyph, comment: Some(parts.join(" ")).filter(|comment| !comment.is_empty()) }
    };
    let kept = tags.iter().filter(|(name, _)| *name != "Annotator");
    Ok(pgn_text(
        kept.chain([("Annotator", format!("chessformer, {}", player.name()))]),
        game,
        remark,
    ))
}

fn eval_comment(player: &NeuralPlayer, opinion: &Opinion, is_white: bool) -> Option<String> {
    let for_mover = player.evaluator().score_of(opinion.findings.lines.first()?);
    Some(match if is_white { for_mover } else { for_mover.negated() } {
        Score::Cp(cp) => format!("[%eval {:.2}]", f64::from(cp) / 100.0),
        Score::Mate(moves) => format!("[%eval #{moves}]"),
    })
}
