//! A round of self-play, and what each of the learner's moves teaches.

use std::collections::HashMap;

use anyhow::Result;
use rand::seq::IndexedRandom;
use shakmaty::{Color, Move, Position};

use super::advantage::{Estimate, advantages, moments};
use super::{Mode, RlConfig};
use crate::arena::{Book, Finished, Fixture, play_games};
use crate::chess::{Ending, Game, Situation};
use crate::engine::{Answer, Evaluator, NeuralPlayer, Player, Turn};
use crate::model::Totals;
use crate::support::random::{fraction, generator, hash};

/// One move of the learner's.
pub struct Decision {
    pub situation: Situation,
    pub played: Move,
    /// The chance that it had of being played.
    pub chance: f32,
    /// In the search mode, the search's policy.
    pub searched: Vec<(Move, f32)>,
    /// The starting model's policy, if the objective needs it.
    pub anchor: Vec<(Move, f32)>,
    /// What the position turned out to be worth, from -1 to 1.
    pub worth: f32,
    /// That less the learner's estimate; then normalised over the round.
    pub advantage: f32,
}

/// Where games start. They do not come from `eval`'s own book.
pub struct Openings {
    book: Option<Book>,
    random_plies: usize,
    max_plies: usize,
}

impl Openings {
    pub fn new(config: &RlConfig) -> Result<Self> {
        let book = config.book.as_deref().map(Book::read).transpose()?;
        Ok(Self { book, random_plies: config.random_plies, max_plies: config.max_plies })
    }

    /// Game `number` of a set. Each pair has one opening, and the two `players` change colours.
    pub fn fixture(&self, seed: u64, number: u64, players: [usize; 2]) -> Fixture {
        let book = self.book.as_ref();
        let mut game =
            book.map_or_else(Game::default, |book| book.opening(number / 2, seed).clone());
        let mut rng = generator([seed, number / 2]);
        for _ in 0..self.random_plies {
            game.play(*game.position().legal_moves().choose(&mut rng).expect("the game goes on"));
            if game.ending().is_some() {
                game.undo();
            }
        }
        Fixture {
            id: hash([seed, number]),
            players: Fixture::alternating(number, players),
            max_plies: Some(game.moves().len() + self.max_plies),
            game,
        }
    }
}

/// Plays by a network at a temperature of 1, and may keep a record.
struct Explorer<'a> {
    player: &'a NeuralPlayer,
    searches: bool,
    /// By game.
    record: Option<HashMap<u64, Vec<(Estimate, Decision)>>>,
}

impl Player for Explorer<'_> {
    fn name(&self) -> String {
        self.player.name()
    }

    fn capacity(&self) -> usize {
        usize::MAX
    }

    fn choose(&mut self, turns: &[Turn]) -> Result<Vec<Answer>> {
        let situations: Vec<Situation> = turns.iter().map(|turn| turn.game.situation()).collect();
        let views: Vec<_> = if self.searches {
            let opinions = self.player.think(turns)?.into_iter();
            opinions.map(|opinion| (opinion.findings.policy_at(1.0), opinion.value())).collect()
        } else {
            let evaluations = self.player.evaluator().compute(&Vec::from_iter(&situations))?;
            evaluations.into_iter().map(|each| (each.policy, each.value)).collect()
        };
        let mut answers = Vec::with_capacity(turns.len());
        for ((turn, situation), (policy, value)) in turns.iter().zip(situations).zip(views) {
            let &(played, chance) =
                policy.choose_weighted(&mut generator([turn.seed()]), |each| each.1)?;
            answers.push(Answer::Move(played));
            if let Some(record) = &mut self.record {
                let searched = if self.searches { policy } else { Vec::new() };
                let decision = Decision {
                    situation,
                    played,
                    chance,
                    searched,
                    anchor: Vec::new(),
                    worth: 0.0,
                    advantage: 0.0,
                };
                let estimate = Estimate { ply: turn.game.moves().len(), value };
                record.entry(turn.id).or_default().push((estimate, decision));
            }
        }
        Ok(answers)
    }
}

/// Plays a round. `rival` is the earlier checkpoint that takes a side in a share of its games.
pub fn play(
    [learner, rival]: [&NeuralPlayer; 2],
    (config, openings): (&RlConfig, &Openings),
    seed: u64,
    totals: &mut Totals,
) -> Result<Vec<Decision>> {
    let searches = config.mode == Mode::Search;
    let mut own = Explorer { player: learner, searches, record: Some(HashMap::new()) };
    let mut other = Explorer { player: rival, searches, record: None };
    let fixtures = (0..config.games).map(|number| {
        let opponent = usize::from(fraction([seed, number / 2]) < config.pool_share);
        openings.fixture(seed, number, [0, opponent])
    });
    let mut games = Vec::new();
    play_games(&mut [&mut own, &mut other], fixtures, |finished| {
        games.push(finished);
        Ok(())
    })?;

    let (mut record, mut decisions) = (own.record.unwrap_or_default(), Vec::new());
    for finished in games {
        count(&finished, totals);
        let moves = record.remove(&finished.fixture.id).unwrap_or_default();
        let (estimates, moves): (Vec<_>, Vec<_>) = moves.into_iter().unzip();
        let end = end_of(&finished, learner.evaluator())?;
        let found = advantages(&estimates, end, config.gamma as f32, config.lambda as f32);
        decisions.extend(moves.into_iter().zip(estimates).zip(found).map(
            |((decision, estimate), advantage)| Decision {
                worth: (estimate.value + advantage).clamp(-1.0, 1.0),
                advantage,
                ..decision
            },
        ));
    }
    let (mean, variance) = moments(decisions.iter().map(|decision| decision.advantage));
    let (_, whole_variance) = moments(decisions.iter().map(|decision| decision.worth));
    totals.add("explained_variance", 1.0 - variance / whole_variance.max(f32::EPSILON), 1);
    let spread = variance.sqrt().max(f32::EPSILON);
    decisions.iter_mut().for_each(|each| each.advantage = (each.advantage - mean) / spread);
    Ok(decisions)
}

/// A game that is cut off is not a draw: the network says how it stands.
fn end_of(Finished { fixture, ending, .. }: &Finished, network: &Evaluator) -> Result<Estimate> {
    let game = &fixture.game;
    let value = match ending {
        Ending::MoveLimit => network.compute(&[&game.situation()])?[0].value,
        _ => ending.value_for(game.position().turn()),
    };
    Ok(Estimate { ply: game.moves().len(), value })
}

fn count(Finished { fixture, ending, .. }: &Finished, totals: &mut Totals) {
    let is_cut_off = matches!(ending, Ending::MoveLimit);
    totals.add("game_length", fixture.game.moves().len() as f32, 1);
    totals.add("games_cut_off", is_cut_off.into(), 1);
    totals.add("games_drawn", (ending.winner().is_none() && !is_cut_off).into(), 1);
    totals.add("games_won_by_white", (ending.winner() == Some(Color::White)).into(), 1);
    if fixture.players.white != fixture.players.black {
        let side = fixture.first_players_side();
        totals.add("score_against_the_pool", (ending.value_for(side) + 1.0) / 2.0, 1);
    }
}

#[cfg(test)]
mod tests {
    use shakmaty::ByColor;

    use super::*;
    use crate::chess::parse_fen;
    use crate::ops::Compute;

    #[test]
    fn a_game_that_is_cut_off_ends_on_the_value_and_a_drawn_one_on_zero() {
        let network = Evaluator::open("builtin", &Compute::CPU).unwrap();
        let end = |ending| {
            let game = Game::new(parse_fen("4k3/8/8/8/8/8/PPP5/QR2K3 b - -").unwrap().position);
            let fixture = Fixture { id: 0, game, players: ByColor::default(), max_plies: None };
            end_of(&Finished { fixture, ending, fallbacks: ByColor::default() }, &network)
                .unwrap()
                .value
        };
        assert!(end(Ending::MoveLimit) < -0.8);
        assert_eq!(end(Ending::Repetition), 0.0);
    }
}
