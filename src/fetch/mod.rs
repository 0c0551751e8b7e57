//! The Hugging Face Hub and URLs. Whatever is downloaded is cached, and then works offline.

mod hub;
mod remote;
mod upload;
mod url;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use ureq::config::RedirectAuthHeaders;
use ureq::tls::{RootCerts, TlsConfig};
use xxhash_rust::xxh3::xxh3_64;

pub use hub::Hub;
pub use remote::Remote;

const CONNECT_PATIENCE: Duration = Duration::from_secs(30);

/// Where our own cache keeps what `key` names. The Hub's files are in the Hub's cache.
fn cache_entry(key: &str) -> Result<PathBuf> {
    let chosen = std::env::var_os("CHESSFORMER_CACHE").filter(|path| !path.is_empty());
    let folder = chosen.map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("chessformer")));
    let folder = folder.context("there is no cache folder; name one in CHESSFORMER_CACHE")?;
    Ok(folder.join(format!("{:016x}", xxh3_64(key.as_bytes()))))
}

/// A client that leaves every status to its caller. It trusts the system's certificates, as a
/// mirror or a company's proxy needs; `hf-hub`'s own client cannot.
fn agent() -> ureq::Agent {
    ureq::Agent::config_builder()
        .http_status_as_error(false)
        .user_agent(concat!("chessformer/", env!("CARGO_PKG_VERSION")))
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .redirect_auth_headers(RedirectAuthHeaders::SameHost)
        .timeout_connect(Some(CONNECT_PATIENCE))
        .build()
        .into()
}
