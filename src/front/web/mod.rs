//! The board in the browser: its files, and the routes of its API.

mod http;
mod insight;
mod runs;
mod table;
mod trainer;

use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use rayon::{ThreadPool, ThreadPoolBuilder};
use reqwest::StatusCode;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::http::{Reply, Request};
use self::insight::Insight;
use self::table::{NewGame, Opponents, Table};
use self::trainer::Trainer;
use crate::engine::NeuralPlayer;

macro_rules! files {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../../assets/web/", $name)))),*]
    };
}

const FILES: [(&str, &str); 14] = files![
    "index.html",
    "style.css",
    "main.js",
    "api.js",
    "board.js",
    "dialogs.js",
    "dom.js",
    "graph.js",
    "insight.js",
    "scoresheet.js",
    "chessground/chessground.min.js",
    "chessground/chessground.base.css",
    "chessground/chessground.brown.css",
    "chessground/chessground.cburnett.css"
];

pub struct Options {
    /// The network, as it plays where a game names no level.
    pub player: NeuralPlayer,
    pub learning: PathBuf,
    pub runs: Vec<PathBuf>,
    pub stockfish: Option<PathBuf>,
}

struct App {
    opponents: Opponents,
    table: Mutex<Table>,
    insight: Insight,
    trainer: Trainer,
    runs: Vec<PathBuf>,
    /// Moves and analysis run here, so that they never queue behind training games.
    pool: ThreadPool,
}

#[derive(Deserialize)]
struct MoveRequest {
    #[serde(rename = "move")]
    text: String,
    reply: Option<bool>,
}

/// Answers requests for as long as the program runs.
pub fn serve(listener: &TcpListener, options: Options) -> Result<()> {
    let Options { player, learning, runs, stockfish } = options;
    let insight = Insight::new(&player, stockfish)?;
    let opponents = Opponents { network: player, learning: learning.clone() };
    let app = App {
        table: Mutex::new(Table::new(NewGame::default(), &opponents)?),
        opponents,
        insight,
        trainer: Trainer::new(learning)?,
        runs,
        pool: ThreadPoolBuilder::new().num_threads(rayon::current_num_threads()).build()?,
    };
    std::thread::scope(|scope| {
        for stream in listener.incoming().flatten() {
            // A connection that fails, or finds no thread, concerns that browser alone.
            let app = &app;
            let converse = move || drop(http::converse(&stream, |request| app.answer(&request)));
            drop(std::thread::Builder::new().spawn_scoped(scope, converse));
        }
    });
    Ok(())
}

/// A request that panicked must not take every later one with it.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn fields<T: DeserializeOwned>(request: &Request) -> Result<T, Reply> {
    let body = if request.body.is_empty() { b"{}" } else { &request.body[..] };
    let object: serde_json::Map<_, _> = serde_json::from_slice(body).map_err(Reply::refusal)?;
    serde_json::from_value(object.into()).map_err(Reply::refusal)
}

impl App {
    fn answer(&self, request: &Request) -> Result<Reply, Reply> {
        let path = if request.path == "/" { "/index.html" } else { &request.path };
        let file = FILES.iter().find(|(name, _)| Some(*name) == path.strip_prefix('/'));
        let expect = |method: &str| match request.method == method {
            true => Ok(()),
            false => {
                Err(Reply::error(StatusCode::METHOD_NOT_ALLOWED, format_args!("use {method} here")))
            }
        };
        let reads = ["/runs", "/api/state", "/api/learning", "/api/review"];
        let changes = ["new", "move", "reply", "undo", "resign", "train", "analyse"];
        match path.strip_prefix("/api/") {
            _ if file.is_some() || reads.contains(&path) => expect("GET")?,
            Some(route) if changes.contains(&route) => expect("POST")?,
            _ => {
                return Err(Reply::error(
                    StatusCode::NOT_FOUND,
                    "there is nothing at this address",
                ));
            }
        }
        Ok(match (file, path.strip_prefix("/api/")) {
            (Some((name, text)), _) if name.ends_with(".js") => {
                Reply::text("text/javascript", *text)
            }
            (Some((name, text)), _) if name.ends_with(".css") => Reply::text("text/css", *text),
            (Some((_, text)), _) => Reply::text("text/html", *text),
            (None, None) => Reply::text("text/html", runs::page(&self.runs, &request.query)),
            (None, Some(route)) => Reply::json(&self.call(route, request)?),
        })
    }

    fn call(&self, route: &str, request: &Request) -> Result<Value, Reply> {
        let game = || locked(&self.table).game().clone();
        match route {
            "learning" => Ok(self.trainer.statistics()),
            "train" => self.trainer.train(fields(request)?),
            "analyse" => self.insight.analyse(fields(request)?, game(), &self.pool),
            "review" => Ok(self.insight.review(&game(), &self.pool)?),
            _ => self.play(route, request),
        }
    }

    /// The routes that answer with the state of the game. One that is refused has changed nothing.
    fn play(&self, route: &str, request: &Request) -> Result<Value, Reply> {
        let mut table = locked(&self.table);
        let mut replies = route == "reply";
        match route {
            "new" => {
                let new: NewGame = fields(request)?;
                replies = new.reply.unwrap_or(true);
                *table = Table::new(new, &self.opponents).map_err(Reply::refusal)?;
            }
            "move" => {
                let MoveRequest { text, reply } = fields(request)?;
                replies = reply.unwrap_or(true);
                table.play(&text).map_err(Reply::refusal)?;
            }
            "undo" => table.undo().map_err(Reply::conflict)?,
            "resign" => table.resign().map_err(Reply::conflict)?,
            _ => {}
        }
        let table = &mut *table;
        if replies {
            self.pool.install(|| table.session.reply())?;
        }
        let mut state = table.state();
        state["warning"] = table.session.teach().err().map(|error| format!("{error:#}")).into();
        state["learning"] = self.trainer.statistics();
        state["hasOwnLevel"] = self.opponents.level().is_none().into();
        state["hasStockfish"] = self.insight.has_stockfish().into();
        Ok(state)
    }
}
