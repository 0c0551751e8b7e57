//! How a network chooses its move: the search, its budget, and the levels made of them.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Search {
    /// One pass of the network.
    #[default]
    None,
    /// Every legal move, one ply deep.
    Value,
    /// The likeliest lines, averaged and blended with the policy.
    Beam,
    /// Alpha-beta.
    Negamax,
    /// Monte Carlo tree search.
    Mcts,
}

impl Search {
    /// In the order of the variants.
    pub const NAMES: [&str; 5] = ["none", "value", "beam", "negamax", "mcts"];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

impl FromStr for Search {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut all = [Self::None, Self::Value, Self::Beam, Self::Negamax, Self::Mcts].into_iter();
        all.find(|search| search.name().eq_ignore_ascii_case(text))
            .with_context(|| format!("the searches are {}", Self::NAMES.join(", ")))
    }
}

/// Whatever is `None` takes the search's own default.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SearchOptions {
    pub search: Search,
    /// The most network evaluations for one move.
    pub nodes: Option<usize>,
    /// Half-moves for `beam` and `negamax`. For `mcts`, each one doubles the evaluations.
    pub depth: Option<usize>,
    /// Only this many of the likeliest moves are considered.
    pub top_k: Option<usize>,
    /// What `beam` multiplies `top_k` by at each ply.
    pub decay: Option<f64>,
    /// 0 takes the best move.
    pub temperature: f64,
    /// Leaves the network to itself, without steering it away from draws.
    pub raw: bool,
}

impl SearchOptions {
    /// A search with its own defaults.
    pub fn of(search: Search) -> Self {
        Self { search, ..Self::default() }
    }

    /// The level that has exactly these options.
    pub fn level(self) -> Option<Level> {
        Level::ALL.into_iter().find(|level| level.options() == self)
    }
}

/// What a user has said of a search, whether as options or in a player's name.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Choices {
    pub level: Option<Level>,
    pub search: Option<Search>,
    pub nodes: Option<usize>,
    pub depth: Option<usize>,
    pub top_k: Option<usize>,
    pub decay: Option<f64>,
    pub temperature: Option<f64>,
    pub raw: bool,
}

impl Choices {
    /// Whether they say how far to search.
    pub fn has_budget(self) -> bool {
        self.nodes.is_some() || self.depth.is_some()
    }

    /// Whether they leave it open if there is to be a search at all.
    pub fn is_open(self) -> bool {
        self.level.is_none() && self.search.is_none() && !self.has_budget()
    }

    /// The level's options or else `defaults`, with the rest laid over them. A choice that the
    /// search would not read is refused.
    pub fn resolve(self, defaults: SearchOptions) -> Result<SearchOptions> {
        let Self { nodes, depth, top_k, decay, raw, .. } = self;
        let base = self.level.map_or(defaults, Level::options);
        let implied = (base.search == Search::None && self.has_budget()).then_some(Search::Mcts);
        let search = self.search.or(implied).unwrap_or(base.search);
        for (name, is_idle) in [
            ("nodes", nodes.is_some() && search == Search::None),
            ("depth", depth.is_some() && matches!(search, Search::None | Search::Value)),
            ("decay", decay.is_some() && search != Search::Beam),
        ] {
            ensure!(!is_idle, "the search `{}` takes no {name}", search.name());
        }
        // A default budget is meant for its own search, and gives way to a depth.
        let nodes = nodes.or(base.nodes.filter(|_| search == base.search && depth.is_none()));
        let temperature = self.temperature.unwrap_or(base.temperature);
        Ok(SearchOptions { search, nodes, depth, top_k, decay, temperature, raw })
    }
}

pub fn parse_temperature(text: &str) -> Result<f64> {
    let number = text.parse().ok().filter(|value: &f64| value.is_finite() && *value >= 0.0);
    number.context("a temperature is a number from 0 up")
}

impl fmt::Display for SearchOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(level) = self.level() {
            return write!(f, "level {}", level.name());
        }
        match self.search {
            Search::None => write!(f, "one pass")?,
            Search::Value => write!(f, "value search")?,
            search => write!(f, "{}", search.name())?,
        }
        let is_deep = !matches!(self.search, Search::None | Search::Value);
        let settings = [
            ("nodes", self.nodes.filter(|_| self.search != Search::None).map(|nodes| nodes as f64)),
            ("depth", self.depth.filter(|_| is_deep).map(|depth| depth as f64)),
            ("top", self.top_k.map(|moves| moves as f64)),
            ("decay", self.decay.filter(|_| self.search == Search::Beam)),
            ("temperature", Some(self.temperature).filter(|&temperature| temperature > 0.0)),
        ];
        for (name, number) in settings {
            number.map_or(Ok(()), |number| write!(f, ", {name} {number}"))?;
        }
        f.write_str(if self.raw { ", raw" } else { "" })
    }
}

/// How strong an opponent a person wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "String")]
pub enum Level {
    Easy,
    Medium,
    Hard,
    Max,
}

impl Level {
    const ALL: [Self; 4] = [Self::Easy, Self::Medium, Self::Hard, Self::Max];

    pub fn name(self) -> &'static str {
        ["easy", "medium", "hard", "max"][self as usize]
    }

    /// Every level has some temperature, so that no two games are alike.
    pub fn options(self) -> SearchOptions {
        let (search, nodes, temperature) = match self {
            Self::Easy => (Search::None, None, 1.5),
            Self::Medium => (Search::None, None, 0.5),
            Self::Hard => (Search::Mcts, Some(24), 0.2),
            Self::Max => (Search::Mcts, Some(600), 0.1),
        };
        SearchOptions { nodes, temperature, ..SearchOptions::of(search) }
    }
}

impl FromStr for Level {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut all = Self::ALL.into_iter();
        all.find(|level| level.name().eq_ignore_ascii_case(text))
            .context("the levels are easy, medium, hard and max")
    }
}

impl TryFrom<String> for Level {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}
