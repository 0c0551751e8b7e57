//! What the network and Stockfish think of a position, and of a whole game.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Context, Result};
use rayon::ThreadPool;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use shakmaty::{Move, Position};

use super::http::Reply;
use super::locked;
use crate::chess::{Game, Score, fen, has_legal_move, parse_fen, san, uci};
use crate::engine::{NeuralPlayer, PATIENCE, Search, SearchOptions, Turn};
use crate::front::review::{self, View};
use crate::stockfish::{Budget, Engine, Launcher};

/// The likeliest moves, which get a value and the pieces that they attend to.
const MOVES_EXAMINED: usize = 6;
const REVIEW_NODES: usize = 200;
const STOCKFISH_BUDGET: Budget = Budget::Nodes(100_000);

#[derive(Deserialize)]
pub struct Question {
    /// A position of its own, or else the game after so many half-moves, or else the game as it is.
    fen: Option<String>,
    ply: Option<usize>,
    /// Asks Stockfish instead of the network.
    #[serde(default)]
    stockfish: bool,
}

pub struct Insight {
    examiner: NeuralPlayer,
    reviewer: NeuralPlayer,
    /// The stages of the game last reviewed, by their ids.
    reviewed: Mutex<HashMap<u64, View>>,
    program: Option<PathBuf>,
    /// Started when it is first asked.
    stockfish: Mutex<Option<Engine>>,
}

impl Insight {
    pub fn new(network: &NeuralPlayer, program: Option<PathBuf>) -> Result<Self> {
        let examining =
            SearchOptions { top_k: Some(MOVES_EXAMINED), ..SearchOptions::of(Search::Value) };
        let reviewing =
            SearchOptions { nodes: Some(REVIEW_NODES), ..SearchOptions::of(Search::Mcts) };
        let [examiner, reviewer] = [examining, reviewing].map(|options| {
            anyhow::Ok(network.with_options(options)?.with_patience(Some(PATIENCE)))
        });
        Ok(Self {
            examiner: examiner?,
            reviewer: reviewer?,
            reviewed: Mutex::default(),
            program,
            stockfish: Mutex::default(),
        })
    }

    pub fn has_stockfish(&self) -> bool {
        self.program.is_some()
    }

    /// Values are for the side to move, from -1 to 1.
    pub fn analyse(
        &self,
        question: Question,
        game: Game,
        pool: &ThreadPool,
    ) -> Result<Value, Reply> {
        let game = match (question.fen, question.ply) {
            (Some(text), _) => Game::new(parse_fen(&text).map_err(Reply::refusal)?.position),
            (None, Some(ply)) => {
                game.stage(ply).context("the game is not that long").map_err(Reply::refusal)?
            }
            (None, None) => game,
        };
        let mut answer = match self.program.as_ref().filter(|_| question.stockfish) {
            Some(program) => self.ask_stockfish(program, &game)?,
            None if question.stockfish => {
                return Err(Reply::conflict("Stockfish is not installed"));
            }
            None => pool.install(|| self.ask_network(&game))?,
        };
        answer["fen"] = fen(game.position()).into();
        Ok(answer)
    }

    fn ask_network(&self, game: &Game) -> Result<Value> {
        let (opinion, network) =
            (self.examiner.think(&[Turn { game, id: 0 }])?.remove(0), self.examiner.evaluator());
        let line_of =
            |legal: Move| opinion.findings.lines.iter().find(|line| line.moves[0] == legal);
        let policy = &opinion.evaluation.policy;
        let examined: Vec<Move> =
            policy.iter().take(MOVES_EXAMINED).map(|&(legal, _)| legal).collect();
        let mut attention = network.attention(&game.situation(), &examined)?.into_iter();
        let describe = |&(legal, probability): &(Move, f32)| {
            let shares = attention.next().map(|shares| {
                shares
                    .into_iter()
                    .map(|(square, share)| (square.to_string(), share.into()))
                    .collect::<Map<_, _>>()
            });
            json!({
                "uci": uci(legal).to_string(),
                "san": san(game.position(), legal),
                "policy": probability,
                "value": line_of(legal).map(|line| line.value),
                "attention": shares,
            })
        };
        Ok(
            json!({"value": opinion.evaluation.value, "moves": policy.iter().map(describe).collect::<Vec<_>>()}),
        )
    }

    fn ask_stockfish(&self, program: &std::path::Path, game: &Game) -> Result<Value> {
        let position = game.position();
        if !has_legal_move(position) {
            return Ok(json!({"value": if position.is_check() { -1 } else { 0 }}));
        }
        let mut started = locked(&self.stockfish);
        let start = || Engine::start(Launcher::of(program.into()));
        let engine = started.take().map_or_else(start, Ok)?;
        let (best, score) =
            started.insert(engine).analyse(position, STOCKFISH_BUDGET, 1)?.ranked[0];
        let mut answer =
            json!({"value": 2.0 * score.win_probability() - 1.0, "san": san(position, best)});
        match score {
            Score::Cp(cp) => answer["cp"] = cp.into(),
            Score::Mate(moves) => answer["mate"] = moves.into(),
        }
        Ok(answer)
    }

    /// For each stage of the game, its value for White and any fault of the move that led to it.
    pub fn review(&self, game: &Game, pool: &ThreadPool) -> Result<Value> {
        let mut reviewed = locked(&self.reviewed);
        let ids: Vec<u64> = (0..=game.moves().len()).map(|ply| game.id_at(ply)).collect();
        let known = ids.iter().take_while(|id| reviewed.contains_key(id)).count();
        let mut views: Vec<View> = ids[..known].iter().map(|id| reviewed[id]).collect();
        views.extend(pool.install(|| review::views(&self.reviewer, game, known))?);
        *reviewed = ids.into_iter().zip(views.iter().copied()).collect();
        let stage = |(ply, position): (usize, &shakmaty::Chess)| {
            let (class, advice) = review::fault(game, &views, ply).unzip();
            let value = views[ply].value * position.turn().fold_wb(1.0, -1.0);
            json!({"fen": fen(position), "value": value, "fault": class, "advice": advice})
        };
        Ok(json!({"stages": game.positions().iter().enumerate().map(stage).collect::<Vec<_>>()}))
    }
}
