mod games;
mod plot;
mod positions;
mod puzzles;

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use super::options::{Global, InputHints, Network};
use super::output::{print, suggest};
use crate::arena::{self, Book, Conditions, GameLog, Sprt, matches, tournament};
use crate::engine::{Player, PlayerSpec, Resources, Search, SearchOptions};
use crate::formats::{Inputs, ScoreUse};
use crate::support::progress::warn;
use crate::support::{files, interrupt};

const LADDER_GAMES: u64 = 100;
const TOURNAMENT_GAMES: u64 = 20;
const MOST_SPRT_GAMES: u64 = 6000;

/// Rate a player by games, puzzles or positions
///
/// Without an opponent it climbs a ladder from random play to Stockfish's level 10.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  chessformer eval --model runs/first
  chessformer eval --opponent stockfish:skill=0 --games 200 --pgn match.pgn
  chessformer eval --model runs/new --opponent model:runs/old --sprt 0,20
  chessformer eval tournament random classic:depth=2 model:builtin stockfish:depth=1
  chessformer eval puzzles puzzles.csv --search mcts --nodes 200
  chessformer eval positions shards")]
pub struct Args {
    #[command(subcommand)]
    test: Option<Test>,
    /// random, classic:depth=3, stockfish:skill=4, stockfish:elo=1500, stockfish:depth=1, uci:PATH
    /// or model:M,search=mcts,nodes=400; may be repeated
    #[arg(long, value_name = "PLAYER")]
    opponent: Vec<PlayerSpec>,
    /// Measure this player instead of a network
    #[arg(long, global = true, value_name = "PLAYER")]
    player: Option<PlayerSpec>,
    /// Stop once the games tell which of two Elo differences from the opponent is true
    #[arg(long, value_name = "ELO0,ELO1", allow_hyphen_values = true)]
    sprt: Option<Sprt>,
    /// Games against each opponent, or in all on the ladder [default: 100; 20 in a tournament; at
    /// most 6000 with --sprt]
    #[arg(long, global = true, value_name = "N")]
    games: Option<NonZeroU64>,
    /// Call a game a draw after this many half-moves
    #[arg(long, global = true, value_name = "N")]
    max_plies: Option<NonZeroUsize>,
    /// Openings as PGN, FEN or EPD [default: 3,000 built in]
    #[arg(long, global = true, value_name = "FILE")]
    book: Option<PathBuf>,
    /// Add the games to this file as they finish
    #[arg(long, global = true, value_name = "OUT")]
    pgn: Option<PathBuf>,
    /// Count the games that the same command has already added to --pgn, and play only the rest
    #[arg(long, global = true, requires = "pgn")]
    resume: bool,
    /// Draw the ratings, or the accuracy by puzzle rating, into this file
    #[arg(long, global = true, value_name = "OUT.svg")]
    plot: Option<PathBuf>,
    /// Seeds the choice of openings, and the temperature
    #[arg(long, global = true, value_name = "N", default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    network: Network,
}

#[derive(clap::Subcommand)]
enum Test {
    /// Solve Lichess puzzles, and report by rating and by theme
    Puzzles {
        /// Lichess's puzzle CSV: plain, zstd or zip
        file: PathBuf,
        /// Stop after this many
        #[arg(long, value_name = "N")]
        limit: Option<NonZeroU64>,
    },
    /// Measure losses and moves on shards, labels, ChessBench's JSON lines or an EPD test suite
    Positions {
        /// A folder of shards, or a file
        file: PathBuf,
        /// Stop after this many
        #[arg(long, value_name = "N")]
        limit: Option<NonZeroU64>,
        /// Of shards, take the training positions as well as the held-out ones
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        hints: InputHints,
    },
    /// Play a round robin, and fit a rating to every player
    Tournament {
        /// Named as for --opponent
        #[arg(value_name = "PLAYER", num_args = 2.., required = true)]
        players: Vec<PlayerSpec>,
        /// Pair only players at most this many places apart in the list
        #[arg(long, value_name = "N")]
        reach: Option<NonZeroUsize>,
    },
}

impl Args {
    pub fn run(self, global: &Global) -> Result<()> {
        let compute = global.compute()?;
        let resources = global.resources(&compute);
        let is_match = !self.opponent.is_empty() || self.sprt.is_some();
        ensure!(self.test.is_none() || !is_match, "--opponent and --sprt are for matches alone");
        if let Some(path) = &self.plot {
            ensure!(
                !matches!(self.test, Some(Test::Positions { .. })),
                "--plot is for games and puzzles"
            );
            let is_svg =
                path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("svg"));
            ensure!(is_svg, "--plot writes SVG, so give it a name that ends in .svg");
        }
        interrupt::listen()?;
        // A closed pipe must not cost the plot, nor a full disk the report.
        let (printed, picture) = match &self.test {
            None => {
                let report = self.play_matches(&resources)?;
                (
                    print(global, &report, games::describe_matches(&report)),
                    Some(plot::of_matches(&report)),
                )
            }
            Some(Test::Tournament { players, reach }) => {
                let reach = reach.map_or(usize::MAX, NonZeroUsize::get);
                let size = (self.games_or(TOURNAMENT_GAMES), reach);
                let report =
                    tournament::round_robin(players, size, self.conditions()?, &resources)?;
                (
                    print(global, &report, games::describe_tournament(&report)),
                    Some(plot::of_tournament(&report)),
                )
            }
            Some(Test::Positions { file, limit, all, hints }) => {
                self.refuse_game_options()?;
                let (mut player, limit) = (self.player(&resources)?, limit.map(NonZeroU64::get));
                let options = arena::positions::Options {
                    limit,
                    all: *all,
                    seed: self.seed,
                    hints: hints.to(ScoreUse::Required),
                };
                let report = arena::positions::measure(&mut *player, file, options)?;
                (print(global, &report, positions::describe(&report)), None)
            }
            Some(Test::Puzzles { file, limit }) => {
                self.refuse_game_options()?;
                let (mut player, limit) = (self.player(&resources)?, limit.map(NonZeroU64::get));
                let report =
                    arena::puzzles::solve(&mut *player, &Inputs::new(&[file])?, limit, self.seed)?;
                (
                    print(global, &report, puzzles::describe(&report)),
                    Some(plot::of_puzzles(&report)),
                )
            }
        };
        if let Some((path, picture)) = self.plot.as_ref().zip(picture) {
            files::write_atomically(path, picture.as_bytes())?;
        }
        printed?;
        let next = if self.test.is_none() { "play" } else { "eval" };
        suggest(global, &format!("{next}{}", self.network.model_option()));
        Ok(())
    }

    fn play_matches(&self, resources: &Resources) -> Result<matches::Report> {
        let player = &mut *self.player(resources)?;
        let games = self.games_or(self.sprt.map_or(LADDER_GAMES, |_| MOST_SPRT_GAMES));
        let conditions = self.conditions()?;
        match (&self.opponent[..], self.sprt) {
            ([], None) => matches::up_the_ladder(player, games, conditions, resources),
            (opponents, None) => matches::against(player, opponents, games, conditions, resources),
            ([opponent], Some(test)) => {
                matches::until_decided(player, (opponent, test), games, conditions, resources)
            }
            _ => bail!("--sprt needs exactly one --opponent"),
        }
    }

    fn player(&self, resources: &Resources) -> Result<Box<dyn Player>> {
        if let Some(spec) = &self.player {
            return spec.start(resources);
        }
        let player = self.network.player(SearchOptions::default(), resources.compute)?;
        if self.network.has_budget() && player.options().search == Search::None {
            warn("--nodes and --depth have no effect on one pass; add --search mcts");
        }
        Ok(Box::new(player))
    }

    fn games_or(&self, default: u64) -> u64 {
        self.games.map_or(default, NonZeroU64::get)
    }

    fn conditions(&self) -> Result<Conditions> {
        Ok(Conditions {
            book: self.book.as_deref().map_or_else(|| Ok(Book::built_in()), Book::read)?,
            seed: self.seed,
            max_plies: self.max_plies.map(NonZeroUsize::get),
            pgn: self.pgn.as_deref().map(|path| GameLog::open(path, self.resume)).transpose()?,
        })
    }

    fn refuse_game_options(&self) -> Result<()> {
        let has_files = self.book.is_some() || self.pgn.is_some();
        ensure!(
            self.games.is_none() && self.max_plies.is_none() && !has_files,
            "--games, --max-plies, --book and --pgn are for matches and tournaments"
        );
        Ok(())
    }
}
