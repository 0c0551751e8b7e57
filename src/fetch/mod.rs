//! The Hugging Face Hub and URLs. Whatever is downloaded is cached, and then works offline.

mod call;
mod hub;
mod remote;
mod url;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use xxhash_rust::xxh3::xxh3_64;

use crate::support::interrupt;
use crate::support::progress::{duration, note};
pub use hub::Hub;
pub use remote::Remote;

const USER_AGENT: &str = concat!("chessformer/", env!("CARGO_PKG_VERSION"));
/// How often a request is made of a server that is busy.
const ATTEMPTS: u32 = 4;
const LONGEST_WAIT: Duration = Duration::from_secs(300);

/// Where our own cache keeps what `key` names. The Hub's files are in the Hub's cache.
fn cache_entry(key: &str) -> Result<PathBuf> {
    let chosen = std::env::var_os("CHESSFORMER_CACHE").filter(|path| !path.is_empty());
    let folder = chosen.map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("chessformer")));
    let folder = folder.context("there is no cache folder; name one in CHESSFORMER_CACHE")?;
    Ok(folder.join(format!("{:016x}", xxh3_64(key.as_bytes()))))
}

/// How long a server may send nothing.
fn patience() -> Duration {
    let chosen = std::env::var("HF_HUB_DOWNLOAD_TIMEOUT").ok().and_then(|text| text.parse().ok());
    Duration::from_secs(chosen.unwrap_or(30))
}

/// Waits before the attempt after `attempt`, as long as a busy server has `asked`.
fn back_off(attempt: u32, asked: Option<Duration>) -> Result<()> {
    let wait = asked.unwrap_or(Duration::from_millis(250 << attempt)).min(LONGEST_WAIT);
    note(format_args!("The server is busy; trying again in {}.", duration(wait.as_secs_f64())));
    let started = Instant::now();
    while started.elapsed() < wait {
        check_for_stop()?;
        std::thread::sleep(Duration::from_millis(50));
    }
    Ok(())
}

fn check_for_stop() -> Result<()> {
    ensure!(!interrupt::requested(), "it was stopped; run the command again to go on");
    Ok(())
}
