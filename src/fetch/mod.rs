//! Downloads from the Hugging Face Hub, through the cache that its Python client also uses.

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use hf_hub::api::sync::ApiBuilder;

/// One file of the model `OWNER/NAME`, downloaded unless it is cached. Obeys `HF_HOME`,
/// `HF_ENDPOINT` and `HF_TOKEN`.
pub fn hub_file(repository: &str, file: &str) -> Result<PathBuf> {
    let is_name = |part: &str| {
        part.starts_with(char::is_alphanumeric)
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let parts = repository.split_once('/');
    ensure!(
        parts.is_some_and(|(owner, name)| is_name(owner) && is_name(name)),
        "expected hf:OWNER/NAME"
    );
    let mut builder = ApiBuilder::from_env().with_progress(std::io::stderr().is_terminal());
    if let Ok(token) = std::env::var("HF_TOKEN") {
        builder = builder.with_token(Some(token));
    }
    builder
        .build()?
        .model(repository.to_owned())
        .get(file)
        .with_context(|| format!("cannot download {file}"))
}
