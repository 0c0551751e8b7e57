use std::num::NonZeroU64;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::options::{Global, Network};
use super::output::print;
use crate::arena::puzzles::{self, BAND_WIDTH, Solved};
use crate::arena::{Book, Gauntlet, MatchResult, Report, Results};
use crate::engine::PlayerSpec;
use crate::formats::{Inputs, PgnFile};
use crate::support::interrupt;
use crate::support::progress::count;

const DEFAULT_GAMES: u64 = 100;
/// The commonest themes are shown; `--json` has them all.
const THEMES_SHOWN: usize = 20;

/// Rate a network by games or by puzzles
///
/// Without an opponent it climbs the ladder of Stockfish's skill levels.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  chessformer eval --model runs/first
  chessformer eval --opponent stockfish:skill=0 --games 200 --pgn match.pgn
  chessformer eval puzzles puzzles.csv --search value")]
pub struct Args {
    #[command(subcommand)]
    test: Option<Test>,
    /// random, stockfish:skill=4, stockfish:elo=1500, stockfish:depth=1, uci:PATH or
    /// model:M,search=value; may be repeated
    #[arg(long, value_name = "PLAYER")]
    opponent: Vec<PlayerSpec>,
    /// Games against each opponent, or in all on the ladder [default: 100]
    #[arg(long, value_name = "N")]
    games: Option<NonZeroU64>,
    /// Openings as PGN, FEN or EPD [default: 3,000 built in]
    #[arg(long, value_name = "FILE")]
    book: Option<PathBuf>,
    /// Add the games to this file as they finish
    #[arg(long, value_name = "OUT")]
    pgn: Option<PathBuf>,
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
}

impl Args {
    pub fn run(self, global: &Global) -> Result<()> {
        let compute = global.compute()?;
        let mut player = self.network.player(&compute)?;
        interrupt::listen()?;
        if let Some(Test::Puzzles { file, limit }) = self.test {
            let asks_for_games = !self.opponent.is_empty()
                || self.games.is_some()
                || self.book.or(self.pgn).is_some();
            ensure!(
                !asks_for_games,
                "--opponent, --games, --book and --pgn are for matches, not puzzles"
            );
            let report = puzzles::solve(
                &mut player,
                &Inputs::new(&[file])?,
                limit.map(NonZeroU64::get),
                self.seed,
            )?;
            return print(global, &report, describe_puzzles(&report));
        }
        let book = self.book.as_deref().map_or_else(|| Ok(Book::built_in()), Book::read)?;
        let pgn = self.pgn.as_deref().map(PgnFile::open).transpose()?;
        let gauntlet = Gauntlet::new(&mut player, book, self.seed, pgn);
        let (games, resources) =
            (self.games.map_or(DEFAULT_GAMES, NonZeroU64::get), global.resources(&compute));
        let report = match &self.opponent[..] {
            [] => gauntlet.up_the_ladder(games, &resources)?,
            opponents => gauntlet.against(opponents, games, &resources)?,
        };
        print(global, &report, describe_matches(&report))
    }
}

fn describe_matches(report: &Report) -> Vec<String> {
    let mut lines = vec![report.player.clone()];
    lines.extend(
        report.matches.iter().filter(|played| played.results.games() > 0).flat_map(describe_match),
    );
    let rated = report.matches.iter().filter(|played| played.opponent_elo.is_some());
    let rated_games = count(rated.map(|played| played.results.games()).sum());
    if !report.relative {
        lines.push(format!("Rating {} from {rated_games} games.", report.rating));
        lines.push(
            "It rests on the nominal ratings of Stockfish's levels, and is not a human rating."
                .into(),
        );
    }
    lines.push(format!("Illegal moves: {}.", report.fallbacks));
    lines
}

fn describe_match(played: &MatchResult) -> Vec<String> {
    let results @ Results { wins, draws, losses } = played.results;
    let nominal = played.opponent_elo.map(|elo| format!(", nominally {elo}")).unwrap_or_default();
    let score = 100.0 * results.points() / results.games() as f64;
    let mut lines = vec![
        format!("  against {}{nominal}", played.opponent),
        format!(
            "    {} games: +{wins} ={draws} -{losses}, {score:.1}%, Elo difference {:+}",
            results.games(),
            played.difference
        ),
    ];
    let oddities = [
        (played.repeats, "games that repeated an earlier one, not counted"),
        (
            played.opponent_fallbacks.into(),
            "illegal moves by the opponent, replaced by random ones",
        ),
        (played.forfeits.into(), "games forfeited by a crash or a hang"),
    ];
    lines.extend(
        oddities
            .iter()
            .filter(|(cases, _)| *cases > 0)
            .map(|(cases, what)| format!("    {what}: {cases}")),
    );
    lines
}

fn describe_puzzles(report: &puzzles::Report) -> Vec<String> {
    let row = |name: &str, group: &Solved| {
        format!(
            "  {name:<20} {:>5.1}%  {:>7} of {}",
            100.0 * group.accuracy,
            group.solved,
            group.puzzles
        )
    };
    let Solved { puzzles, solved, accuracy } = report.total;
    let (player, percent) = (&report.player, 100.0 * accuracy);
    let mut lines = vec![format!(
        "{player} solved {} of {} puzzles: {percent:.1}%.",
        count(solved),
        count(puzzles)
    )];
    lines.extend(
        report.skipped.iter().map(|(reason, cases)| format!("  skipped {cases}: {reason}")),
    );
    lines.extend((!report.by_rating.is_empty()).then(|| "By rating".into()));
    lines.extend(report.by_rating.iter().map(|(low, group)| {
        row(&format!("{low} to {}", low.saturating_add(BAND_WIDTH - 1)), group)
    }));
    let mut themes: Vec<_> = report.by_theme.iter().collect();
    themes.sort_by_key(|(_, group)| std::cmp::Reverse(group.puzzles));
    lines.extend((!themes.is_empty()).then(|| "By theme, commonest first".into()));
    lines.extend(themes.into_iter().take(THEMES_SHOWN).map(|(theme, group)| row(theme, group)));
    lines
}
