//! Players by name: `random`, `classic:depth=3`, `stockfish:skill=4`, `uci:PATH`, `model:M,search=value`.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};

use super::careless::CarelessPlayer;
use super::classic::{self, ClassicPlayer};
use super::external::ExternalPlayer;
use super::{
    Choices, Level, NeuralPlayer, Player, RandomPlayer, Search, SearchOptions, parse_temperature,
};
use crate::model::Checkpoint;
use crate::ops::Compute;
use crate::stockfish::{Budget, Launcher, Setup, locate};

/// An engine's nodes a move unless told otherwise. A skill level grows stronger with nodes, so
/// its rating holds at this budget alone.
pub const LADDER_NODES: u64 = 50_000;

#[derive(Clone, Debug, PartialEq)]
pub enum PlayerSpec {
    Random,
    Classic(classic::Options),
    /// Stockfish, unless there is a `program`.
    Engine {
        program: Option<PathBuf>,
        strength: Strength,
        budget: Option<Budget>,
        setup: Setup,
    },
    Model {
        source: String,
        choices: Choices,
    },
    /// Another player, with a share of its moves made at random.
    Careless {
        player: Box<Self>,
        random_share: f64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strength {
    Full,
    Skill(u32),
    Elo(u32),
}

/// What players are made with.
pub struct Resources<'a> {
    pub compute: &'a Compute,
    /// Where Stockfish is, if the user said.
    pub stockfish: Option<&'a Path>,
    /// The games are on a clock, which takes the place of default budgets.
    pub is_timed: bool,
}

impl Resources<'_> {
    /// How a network plays in a match unless told otherwise.
    pub fn default_search(&self) -> SearchOptions {
        SearchOptions::of(if self.is_timed { Search::Mcts } else { Search::None })
    }
}

impl PlayerSpec {
    pub fn start(&self, resources: &Resources) -> Result<Box<dyn Player>> {
        Ok(match self {
            Self::Random => Box::new(RandomPlayer),
            Self::Classic(options) => Box::new(ClassicPlayer::open(options.clone())?),
            Self::Careless { player, random_share } => Box::new(CarelessPlayer {
                player: player.start(resources)?,
                random_share: *random_share,
            }),
            Self::Model { source, choices } => Box::new(NeuralPlayer::chosen(
                source,
                *choices,
                resources.default_search(),
                resources.compute,
            )?),
            Self::Engine { program, strength, budget, setup } => {
                let (options, described) = match strength {
                    Strength::Full => (Vec::new(), None),
                    Strength::Skill(level) => {
                        (vec![("Skill Level", level.to_string())], Some(format!("skill {level}")))
                    }
                    Strength::Elo(elo) => {
                        let options = vec![
                            ("UCI_LimitStrength", "true".into()),
                            ("UCI_Elo", elo.to_string()),
                        ];
                        (options, Some(format!("UCI_Elo {elo}")))
                    }
                };
                let settings = described.into_iter().chain(setup.described()).collect();
                let mut setup = setup.clone();
                setup.options.extend(options.into_iter().map(|(name, value)| (name.into(), value)));
                let program = locate(program.as_deref().or(resources.stockfish))?;
                let budget =
                    budget.or((!resources.is_timed).then_some(Budget::Nodes(LADDER_NODES)));
                Box::new(ExternalPlayer::start(Launcher { program, setup }, budget, settings)?)
            }
        })
    }
}

impl FromStr for PlayerSpec {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (kind, rest) = text.split_once(':').unwrap_or((text, ""));
        let kind = kind.trim().to_ascii_lowercase();
        let mut parts = rest.split(',').map(str::trim).peekable();
        let has_path = kind == "uci" || kind == "model";
        // `model:search=mcts` is the built-in model.
        let is_path = |part: &&str| {
            has_path
                && (!part.contains('=') || part.contains(['/', '\\']) || Path::new(part).exists())
        };
        let path = parts.next_if(is_path).filter(|path| !path.is_empty());
        let mut settings = settings(parts);
        let random = settings.extract_if(.., |(key, _)| key == "random").last();
        let player = match kind.as_str() {
            "random" if rest.is_empty() => Self::Random,
            "classic" => Self::Classic(parse_classic(settings)?),
            "stockfish" => parse_engine(None, settings)?,
            "uci" => parse_engine(Some(path.context("expected uci:PATH")?.into()), settings)?,
            "model" => Self::Model {
                source: path.unwrap_or(Checkpoint::BUILT_IN).to_owned(),
                choices: parse_search(settings)?,
            },
            _ if is_a_model(text) => return format!("model:{text}").parse(),
            _ => bail!(
                "a player is a run folder, random, classic:depth=3, stockfish:skill=4, stockfish:elo=1500, \
                 stockfish:depth=1, uci:PATH or model:M,search=mcts,nodes=400"
            ),
        };
        let Some((_, share)) = random else { return Ok(player) };
        let random_share = share.parse().ok().filter(|share| (0.0..=1.0).contains(share));
        let random_share = random_share.context("random takes a share from 0 to 1")?;
        Ok(Self::Careless { player: Box::new(player), random_share })
    }
}

/// Whether a name without `model:` begins with a model.
fn is_a_model(name: &str) -> bool {
    let source = name.split(',').next().unwrap_or_default().trim();
    let is_a_path = source.contains(['/', '\\']) || Checkpoint::is_in(Path::new(source));
    source == Checkpoint::BUILT_IN || is_a_path
}

/// Splits `key=value` parts.
fn settings<'a>(parts: impl Iterator<Item = &'a str>) -> Vec<(String, &'a str)> {
    let pairs = parts
        .filter(|part| !part.is_empty())
        .map(|part| part.split_once('=').unwrap_or((part, "")));
    pairs.map(|(key, value)| (key.trim().to_ascii_lowercase(), value.trim())).collect()
}

fn number<T: FromStr + PartialOrd + From<u8>>(key: &str, value: &str, least: u8) -> Result<T> {
    let parsed = value.parse().ok().filter(|number| *number >= T::from(least));
    parsed.with_context(|| format!("{key} takes a number from {least} up, not {value:?}"))
}

fn parse_engine(program: Option<PathBuf>, settings: Vec<(String, &str)>) -> Result<PlayerSpec> {
    let (mut strengths, mut budgets, mut setup) = (Vec::new(), Vec::new(), Setup::default());
    for (key, value) in settings {
        ensure!(!value.contains(char::is_control), "{key} must be one line");
        match key.as_str() {
            "skill" => strengths.push(Strength::Skill(number(&key, value, 0)?)),
            "elo" => strengths.push(Strength::Elo(number(&key, value, 0)?)),
            "depth" => budgets.push(Budget::Depth(number(&key, value, 1)?)),
            "nodes" => budgets.push(Budget::Nodes(number(&key, value, 1)?)),
            "arg" => setup.arguments.push(value.into()),
            _ if let Some(name) = key.strip_prefix("option.") => {
                setup.options.push((name.into(), value.into()))
            }
            _ => bail!("an engine takes skill, elo, depth, nodes, arg and option.NAME, not {key}"),
        }
    }
    ensure!(
        strengths.len() < 2 && budgets.len() < 2,
        "give one of skill and elo, and one of depth and nodes"
    );
    let strength = strengths.pop().unwrap_or(Strength::Full);
    Ok(PlayerSpec::Engine { program, strength, budget: budgets.pop(), setup })
}

/// The level among the settings, which the others then override.
fn level(settings: &mut Vec<(String, &str)>) -> Result<Option<Level>> {
    settings
        .extract_if(.., |(key, _)| key == "level")
        .last()
        .map(|(_, name)| name.parse())
        .transpose()
}

fn parse_classic(mut settings: Vec<(String, &str)>) -> Result<classic::Options> {
    let plain = classic::Options { temperature: 0.0, ..classic::Options::at(Level::Hard) };
    let mut options = level(&mut settings)?.map_or(plain, classic::Options::at);
    for (key, value) in settings {
        match key.as_str() {
            "depth" => options.depth = number(&key, value, 1)?,
            "temperature" => options.temperature = parse_temperature(value)?,
            "learning" if !value.is_empty() => options.learning = Some(value.into()),
            _ => bail!("classic takes level, depth, temperature and learning=FILE, not {key}"),
        }
    }
    ensure!(
        options.depth <= classic::MAX_DEPTH,
        "classic's depth is at most {}",
        classic::MAX_DEPTH
    );
    Ok(options)
}

fn parse_search(mut settings: Vec<(String, &str)>) -> Result<Choices> {
    let mut options = Choices { level: level(&mut settings)?, ..Choices::default() };
    for (key, value) in settings {
        match (key.replace('-', "_").as_str(), value) {
            ("search", _) => options.search = Some(value.parse()?),
            ("nodes", _) => options.nodes = Some(number(&key, value, 1)?),
            ("depth", _) => options.depth = Some(number(&key, value, 1)?),
            ("top_k", _) => options.top_k = Some(number(&key, value, 1)?),
            ("decay", _) => options.decay = Some(number(&key, value, 0)?),
            ("temperature", _) => options.temperature = Some(parse_temperature(value)?),
            ("raw", "" | "true" | "false") => options.raw = value != "false",
            _ => bail!(
                "a model takes level, search, nodes, depth, top_k, decay, temperature and raw, not {key}={value}"
            ),
        }
    }
    ensure!(options.decay <= Some(1.0), "decay takes a share from 0 to 1");
    options.resolve(SearchOptions::default()).map(|_| options)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_become_players() {
        let engine = |program: Option<&str>, strength, budget| PlayerSpec::Engine {
            program: program.map(Into::into),
            strength,
            budget,
            setup: Setup::default(),
        };
        let options = Choices {
            search: Some(Search::Value),
            nodes: Some(9),
            temperature: Some(0.5),
            raw: true,
            ..Default::default()
        };
        for (text, expected) in [
            ("Stockfish: Skill = 4", engine(None, Strength::Skill(4), None)),
            (
                "uci:C:\\engine.exe,depth=2",
                engine(Some("C:\\engine.exe"), Strength::Full, Some(Budget::Depth(2))),
            ),
            (
                "model:search=mcts",
                PlayerSpec::Model {
                    source: "builtin".into(),
                    choices: Choices { search: Some(Search::Mcts), ..Choices::default() },
                },
            ),
            (
                "model:hf:a/b,search=value,nodes=9,temperature=0.5,raw",
                PlayerSpec::Model { source: "hf:a/b".into(), choices: options },
            ),
        ] {
            assert_eq!(text.parse::<PlayerSpec>().unwrap(), expected);
        }
        for wrong in [
            "",
            "uci",
            "classic:depth=0",
            "classic:depth=99",
            "model:m,level=expert",
            "stockfish:random=2",
            "stockfish:level=3",
            "stockfish:depth=0",
            "stockfish:skill=1,elo=1500",
            "model:m,temperature=nan",
        ] {
            assert!(wrong.parse::<PlayerSpec>().is_err(), "{wrong}");
        }
    }
}
