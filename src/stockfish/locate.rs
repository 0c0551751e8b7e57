//! Finding the Stockfish program.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// The program given, else the one in `STOCKFISH`, else `stockfish` on `PATH` or in `/usr/games`.
pub fn locate(given: Option<&Path>) -> Result<PathBuf> {
    let from_environment = std::env::var_os("STOCKFISH").filter(|path| !path.is_empty());
    if let Some(path) = given.map(PathBuf::from).or(from_environment.map(PathBuf::from)) {
        let found = which::which(&path).or_else(|_| which::which(Path::new(".").join(&path)));
        return found.ok().with_context(|| format!("there is no program at {}", path.display()));
    }
    which::which("stockfish").or_else(|_| which::which("/usr/games/stockfish")).ok().context(
        "Stockfish was not found. Install it (`apt install stockfish`, `brew install stockfish`), \
         or name it with --engine or the STOCKFISH variable",
    )
}
