//! Alpha-beta with iterative deepening, a transposition table and a search of captures at its leaves.

use std::collections::HashMap;
use std::pin::Pin;

use shakmaty::{Move, Position};

use super::oracle::{Oracle, Outcome};
use super::{Findings, Line, VALUE_OF_A_LOGIT, gives_mate, mating_move};
use crate::chess::Game;
use crate::engine::{Evaluation, SearchOptions, classic};

const DEPTH: usize = 4;
const WIDTH: usize = 10;
const MOST_PLIES: usize = 64;
const QUIESCENCE_PLIES: usize = 4;
/// A score is a value from -1 to 1, or `MATE` less the half-moves until mate.
const MATE: f32 = 1000.0;
/// What a factor of `e` in a first move's policy adds to its score.
const VALUE_OF_POLICY: f32 = 0.03;
/// With a temperature, this many moves get exact scores, to be drawn from.
const LINES_TO_DRAW_FROM: usize = 3;

pub struct Settings<'a> {
    pub depth: usize,
    /// The likeliest moves that are searched at each node.
    pub width: usize,
    /// What is added to the score of a first move, given its probability.
    pub bias: &'a (dyn Fn(Move, f32) -> f32 + Sync),
}

impl Settings<'_> {
    pub fn for_network(options: &SearchOptions) -> Self {
        Self {
            // A budget alone is spent on going as deep as it can.
            depth: options.depth.unwrap_or(options.nodes.map_or(DEPTH, |_| MOST_PLIES)),
            width: options.top_k.unwrap_or(WIDTH),
            bias: &|_, probability| VALUE_OF_POLICY * probability.ln(),
        }
    }
}

/// What an earlier search found out about a position.
#[derive(Clone, Copy)]
struct Entry {
    depth: usize,
    at_least: f32,
    at_most: f32,
    best: Move,
}

struct Negamax<'a> {
    oracle: &'a Oracle<'a>,
    game: Game,
    table: HashMap<u64, Entry>,
    capacity: usize,
    width: usize,
}

/// `None` once the budget has run out.
type Score<'a> = Pin<Box<dyn Future<Output = Option<f32>> + Send + 'a>>;

fn is_mate(score: f32) -> bool {
    score.abs() > MATE / 2.0
}

/// A score for the other side, with a mate `plies` further away.
fn negated(score: f32, plies: f32) -> f32 {
    if is_mate(score) { plies * score.signum() - score } else { -score }
}

pub async fn search(
    oracle: &Oracle<'_>,
    root: &Evaluation,
    settings: Settings<'_>,
) -> Option<Findings> {
    let task = oracle.task;
    let mut negamax = Negamax {
        oracle,
        game: task.turn.game.clone(),
        table: HashMap::new(),
        capacity: oracle.capacity(),
        width: settings.width,
    };
    let biased = |&(legal, probability): &(Move, f32)| (legal, (settings.bias)(legal, probability));
    let mut moves: Vec<_> = root.policy.iter().map(biased).collect();
    let mut findings: Option<Findings> = None;
    for depth in 1..=settings.depth.min(MOST_PLIES) {
        let wanted = match depth {
            _ if task.options.temperature == 0.0 => task.lines,
            1 => usize::MAX,
            _ => task.lines.max(LINES_TO_DRAW_FROM),
        };
        let (lines, is_whole) = negamax.rank(&moves, depth, wanted).await;
        // The best moves so far are searched first, so an unfinished round can only improve on them.
        if is_whole || lines.len() >= wanted {
            findings = Some(oracle.findings(lines, depth));
        }
        let found = findings.as_ref().filter(|_| is_whole);
        let Some(found) = found else { break };
        task.watcher.inspect(|watcher| watcher.observe(found));
        if found.lines.iter().take(task.lines).all(|line| line.mate_in.is_some()) {
            break;
        }
        let rank = |legal| found.lines.iter().position(|line| line.moves[0] == legal);
        moves.sort_by_key(|&(legal, _)| rank(legal).unwrap_or(usize::MAX));
    }
    findings.map(|found| oracle.findings(found.lines, found.depth))
}

impl Negamax<'_> {
    /// The best `wanted` of the first moves with exact scores, and whether all were searched.
    async fn rank(
        &mut self,
        moves: &[(Move, f32)],
        depth: usize,
        wanted: usize,
    ) -> (Vec<Line>, bool) {
        let mut ranked: Vec<(f32, Line)> = Vec::new();
        let mut is_whole = true;
        for (at, &(legal, bias)) in moves.iter().enumerate() {
            let is_wide_enough = at >= self.width.max(self.oracle.task.lines);
            if is_wide_enough
                && !self.must_look_at(legal, ranked.first().map_or(-MATE, |best| best.0))
            {
                continue;
            }
            let to_beat = ranked.get(wanted - 1).map_or(-MATE, |last| last.0);
            let alpha = if is_mate(to_beat) { to_beat } else { to_beat - bias };
            let Some(score) = self.after(legal, depth - 1, alpha, MATE).await else {
                is_whole = false;
                break;
            };
            if score > alpha {
                let line = self.expected_line(legal, depth, score);
                let entry = match is_mate(score) {
                    true => (score, Line::to_mate(line, (MATE - score.abs()) as u32)),
                    false => {
                        (score + bias, Line::new(line, score, (score + bias) / VALUE_OF_A_LOGIT))
                    }
                };
                ranked.insert(ranked.partition_point(|other| other.0 >= entry.0), entry);
                ranked.truncate(wanted);
            }
        }
        (ranked.into_iter().map(|(_, line)| line).collect(), is_whole)
    }

    /// Whether a move beyond the width is searched all the same: it mates, or all so far are mated.
    fn must_look_at(&self, legal: Move, best: f32) -> bool {
        best < -MATE / 2.0 || gives_mate(self.game.position(), legal)
    }

    /// The score of a move, for the side that makes it.
    async fn after(&mut self, legal: Move, depth: usize, alpha: f32, beta: f32) -> Option<f32> {
        self.game.play(legal);
        let score = self.score(depth, negated(beta, -1.0), negated(alpha, -1.0)).await;
        self.game.undo();
        score.map(|score| negated(score, 1.0))
    }

    fn score(&mut self, depth: usize, alpha: f32, beta: f32) -> Score<'_> {
        Box::pin(async move {
            if depth == 0 {
                return self.quiesce(QUIESCENCE_PLIES, alpha, beta).await;
            }
            let (situation, key) = (self.game.situation(), self.game.key());
            if let Some(outcome) = self.oracle.outcome(&situation) {
                return Some(score_of(outcome));
            }
            let known = self.table.get(&key).copied();
            match known.filter(|entry| entry.depth >= depth) {
                Some(Entry { at_most, .. }) if at_most <= alpha => return Some(at_most),
                Some(Entry { at_least, at_most, .. })
                    if at_least >= beta || at_least == at_most =>
                {
                    return Some(at_least);
                }
                _ => {}
            }
            let mut moves = self.oracle.evaluate(vec![situation]).await?.pop()?.policy;
            if let Some(at) =
                known.and_then(|entry| moves.iter().position(|each| each.0 == entry.best))
            {
                moves[..=at].rotate_right(1);
            }
            let (mut best, mut score) = (moves[0].0, -MATE);
            for (at, (legal, _)) in moves.into_iter().enumerate() {
                if score < beta && (at < self.width || self.must_look_at(legal, score)) {
                    let found = self.after(legal, depth - 1, alpha.max(score), beta).await?;
                    if found > score {
                        (best, score) = (legal, found);
                    }
                }
            }
            if known.is_some() || self.table.len() < self.capacity {
                let at_least = if score > alpha { score } else { -MATE };
                let at_most = if score < beta { score } else { MATE };
                self.table.insert(key, Entry { depth, at_least, at_most, best });
            }
            Some(score)
        })
    }

    /// The position's own value, or that of a capture which improves on it.
    fn quiesce(&mut self, plies: usize, alpha: f32, beta: f32) -> Score<'_> {
        Box::pin(async move {
            let situation = self.game.situation();
            if let Some(outcome) = self.oracle.outcome(&situation) {
                return Some(score_of(outcome));
            }
            let mut score = self.oracle.values(vec![situation]).await?[0];
            if plies == 0 || score >= beta {
                return Some(score);
            }
            for capture in classic::good_captures(self.game.position()) {
                self.game.play(capture);
                let reply = self
                    .quiesce(plies - 1, negated(beta, -1.0), negated(alpha.max(score), -1.0))
                    .await;
                self.game.undo();
                score = score.max(negated(reply?, 1.0));
                if score >= beta {
                    break;
                }
            }
            Some(score)
        })
    }

    /// `first`, then the table's best moves, and a mate that the search of captures found.
    fn expected_line(&mut self, first: Move, depth: usize, score: f32) -> Vec<Move> {
        let (mut line, mut next) = (Vec::new(), Some(first));
        while let Some(legal) =
            next.filter(|&legal| line.len() < depth && self.game.position().is_legal(legal))
        {
            line.push(legal);
            self.game.play(legal);
            next = self.table.get(&self.game.key()).map(|entry| entry.best);
        }
        let last = mating_move(self.game.position());
        line.iter().for_each(|_| _ = self.game.undo());
        line.extend(last.filter(|_| is_mate(score)));
        line
    }
}

fn score_of(outcome: Outcome) -> f32 {
    if outcome == Outcome::Mated { -MATE } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chess::{Situation, random_positions};
    use crate::engine::Turn;
    use crate::engine::search::{Task, run_together};

    /// The same tree with no pruning and no table.
    fn minimax(situation: Situation, depth: usize, captures: usize) -> f32 {
        if let Some(ending) = situation.ending() {
            return if ending.winner().is_some() { -MATE } else { 0.0 };
        }
        let position = situation.position;
        let (moves, own) = match (depth, captures) {
            (0, 0) => return classic::value(&position),
            (0, _) => (classic::good_captures(&position), classic::value(&position)),
            _ => (position.legal_moves(), -MATE),
        };
        let after = |&legal: &Move| {
            let next = position.clone().play(legal).unwrap().into();
            negated(minimax(next, depth.saturating_sub(1), captures - usize::from(depth == 0)), 1.0)
        };
        moves.iter().map(after).fold(own, f32::max)
    }

    #[test]
    fn pruning_and_the_table_change_no_score() {
        for position in random_positions(1500, 11).into_iter().step_by(100) {
            let game = Game::new(position.clone());
            let options = SearchOptions { raw: true, ..Default::default() };
            let oracle = Oracle::new(Task::new(Turn { game: &game, id: 0 }, options), None);
            let settings = Settings { depth: 3, width: usize::MAX, bias: &|_, _| 0.0 };
            let root = classic::first_glance(&position);
            let searches = [(search(&oracle, &root, settings), &oracle.mailbox)].into_iter();
            let found = run_together(None, searches).unwrap().remove(0).unwrap();
            let expected = minimax(position.into(), found.depth, QUIESCENCE_PLIES);
            assert_eq!(found.lines[0].value, expected.clamp(-1.0, 1.0));
        }
    }
}
