//! The classic player's self-play, on threads of its own, and what it has learned.

use std::path::PathBuf;
use std::sync::Mutex;
use std::time::SystemTime;

use anyhow::Result;
use rayon::{ThreadPool, ThreadPoolBuilder};
use serde::Deserialize;
use serde_json::{Value, json};

use super::http::Reply;
use super::locked;
use crate::arena::practise;
use crate::engine::Level;
use crate::engine::classic::{ClassicPlayer, Learning, Options};

const MAX_GAMES: u64 = 50;

/// A file's time and size, if it exists.
type Stamp = Option<(SystemTime, u64)>;

#[derive(Deserialize)]
pub struct Order {
    games: u64,
    difficulty: Option<Level>,
}

pub struct Trainer {
    file: PathBuf,
    pool: ThreadPool,
    /// The games finished and the games ordered, while there is an order.
    progress: Mutex<Option<[u64; 2]>>,
    /// What the file held when it was last read.
    counted: Mutex<Option<(Stamp, Value)>>,
}

impl Trainer {
    pub fn new(file: PathBuf) -> Result<Self> {
        // One core is left to the game on the board.
        let pool = ThreadPoolBuilder::new()
            .num_threads((rayon::current_num_threads() - 1).max(1))
            .build()?;
        Ok(Self { file, pool, progress: Mutex::default(), counted: Mutex::default() })
    }

    /// Returns when the games are over. Meanwhile the statistics show how far they are.
    pub fn train(&self, Order { games, difficulty }: Order) -> Result<Value, Reply> {
        if !(1..=MAX_GAMES).contains(&games) {
            return Err(Reply::refusal(format_args!("games must be from 1 to {MAX_GAMES}")));
        }
        let options = Options {
            learning: Some(self.file.clone()),
            ..Options::at(difficulty.unwrap_or(Level::Medium))
        };
        let mut player = ClassicPlayer::open(options).map_err(Reply::conflict)?;
        match &mut *locked(&self.progress) {
            Some(_) => return Err(Reply::conflict("training games are already being played")),
            idle => *idle = Some([0, games]),
        }
        let report = |finished| *locked(&self.progress) = Some([finished, games]);
        let results = self.pool.install(|| practise(&mut player, games, rand::random(), report));
        *locked(&self.progress) = None;
        let mut statistics = self.statistics();
        statistics["played"] = results?.games().into();
        Ok(statistics)
    }

    pub fn statistics(&self) -> Value {
        let stamp =
            self.file.metadata().ok().and_then(|file| Some((file.modified().ok()?, file.len())));
        let mut counted = locked(&self.counted);
        counted.take_if(|(read_at, _)| *read_at != stamp);
        let count = || match Learning::read(&self.file) {
            Ok(learned) => json!({"games": learned.games, "positions": learned.positions()}),
            Err(error) => json!({"unreadable": format!("{error:#}")}),
        };
        let mut statistics = counted.get_or_insert_with(|| (stamp, count())).1.clone();
        statistics["training"] = locked(&self.progress)
            .map(|[finished, games]| json!({"finished": finished, "games": games}))
            .into();
        statistics
    }
}
