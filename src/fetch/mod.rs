//! The Hugging Face Hub and URLs. Whatever is downloaded is cached, and then works offline.

mod hub;
mod remote;
mod upload;
mod url;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use xxhash_rust::xxh3::xxh3_64;

pub use hub::Hub;
pub use remote::Remote;

use crate::support::progress::Progress;

const CONNECT_PATIENCE: Duration = Duration::from_secs(30);

/// Where our own cache keeps what `key` names. The Hub's files are in the Hub's cache.
fn cache_entry(key: &str) -> Result<PathBuf> {
    let chosen = std::env::var_os("CHESSFORMER_CACHE").filter(|path| !path.is_empty());
    let folder = chosen.map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("chessformer")));
    let folder = folder.context("there is no cache folder; name one in CHESSFORMER_CACHE")?;
    Ok(folder.join(format!("{:016x}", xxh3_64(key.as_bytes()))))
}

/// A client that leaves every status to its caller.
fn agent() -> ureq::Agent {
    let config = ureq::Agent::config_builder().http_status_as_error(false);
    let config = config.user_agent(concat!("chessformer/", env!("CARGO_PKG_VERSION")));
    config.timeout_connect(Some(CONNECT_PATIENCE)).build().into()
}

/// The progress of one download.
struct Transfer {
    progress: Progress,
    bytes: u64,
    total: Option<u64>,
}

impl Transfer {
    fn new(bytes: u64, total: Option<u64>) -> Self {
        let share = total.map_or(0.0, |total| bytes as f64 / total as f64);
        let progress = Progress::new("download", "kB").resumed_at(bytes / 1000, share);
        Self { progress, bytes, total }
    }

    fn advance(&mut self, bytes: usize) {
        self.bytes += bytes as u64;
        let share = self.total.map(|total| self.bytes as f64 / total as f64);
        self.progress.update(self.bytes / 1000, share, String::new);
    }
}
