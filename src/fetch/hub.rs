//! Downloads from the Hugging Face Hub, through the cache that its Python client also uses.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use hf_hub::api::sync::{ApiBuilder, ApiError, ApiRepo};
use hf_hub::{Cache, Repo, RepoType};

use super::{Transfer, cache_entry};
use crate::support::files;
use crate::support::progress::note;

/// The Hub as `HF_ENDPOINT`, `HF_HOME` and `HF_TOKEN` describe it. It has no `Debug`, so that the
/// token cannot be printed by accident.
pub struct Hub {
    pub(super) endpoint: String,
    pub(super) token: Option<String>,
    cache: Cache,
    /// Asks the Hub for its newest files, even if the cache has older ones.
    refreshes: bool,
}

impl Hub {
    pub fn from_environment() -> Self {
        let variable = |name| {
            std::env::var(name)
                .ok()
                .map(|text| text.trim().to_owned())
                .filter(|text| !text.is_empty())
        };
        let (cache, endpoint) = (Cache::from_env(), variable("HF_ENDPOINT"));
        Self {
            endpoint: endpoint
                .as_deref()
                .unwrap_or("https://huggingface.co")
                .trim_end_matches('/')
                .into(),
            token: variable("HF_TOKEN").or_else(|| cache.token()),
            cache,
            refreshes: false,
        }
    }

    pub fn refreshing(self) -> Self {
        Self { refreshes: true, ..self }
    }

    /// The first of `choices` that the model `OWNER/NAME` has.
    pub fn model_file(&self, name: &str, choices: &[&str]) -> Result<PathBuf> {
        self.file(repository(name, RepoType::Model)?, choices)
    }

    pub(super) fn data_set_file(&self, name: &str, file: &str) -> Result<PathBuf> {
        self.file(repository(name, RepoType::Dataset)?, &[file])
    }

    /// The names of a data set's files: today's if the Hub answers, or else those last seen.
    pub(super) fn data_set_files(&self, name: &str) -> Result<Vec<String>> {
        let api = self.api(repository(name, RepoType::Dataset)?)?;
        let listing = cache_entry(&format!("{}/datasets/{name}", self.endpoint))?;
        let text = match api.info() {
            Ok(info) => {
                let names: Vec<String> =
                    info.siblings.into_iter().map(|file| file.rfilename).collect();
                let text = names.join("\n");
                files::write_atomically(&listing, text.as_bytes())?;
                text
            }
            Err(error) => std::fs::read_to_string(listing).map_err(|_| explain(error))?,
        };
        // A name becomes a path in the cache, which it must not leave.
        let stays = |file: &&str| {
            !file.contains('\\') && file.split('/').all(|part| !["", ".."].contains(&part))
        };
        Ok(text.lines().filter(stays).map(str::to_owned).collect())
    }

    fn api(&self, repository: Repo) -> Result<ApiRepo> {
        let builder =
            ApiBuilder::from_cache(self.cache.clone()).with_endpoint(self.endpoint.clone());
        Ok(builder.with_token(self.token.clone()).build()?.repo(repository))
    }

    fn file(&self, repository: Repo, choices: &[&str]) -> Result<PathBuf> {
        let cached = self.cache.repo(repository.clone());
        if let Some(path) =
            choices.iter().find_map(|file| cached.get(file)).filter(|_| !self.refreshes)
        {
            return Ok(path);
        }
        let (name, api) = (repository.url(), self.api(repository)?);
        let mut attempt = Err(anyhow!("no file was named"));
        for file in choices {
            let download = Download { name: format!("{name}/{file}"), transfer: None };
            let result = api.download_with_progress(file, download);
            let is_absent = result.as_ref().is_err_and(|error| status(error) == Some(404));
            attempt = result.map_err(explain);
            if !is_absent {
                break;
            }
        }
        attempt.with_context(|| format!("cannot download {}", choices.join(" or ")))
    }
}

pub(super) fn repository(name: &str, kind: RepoType) -> Result<Repo> {
    let is_name = |part: &str| {
        part.starts_with(char::is_alphanumeric)
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let parts = name.split_once('/');
    ensure!(
        parts.is_some_and(|(owner, name)| is_name(owner) && is_name(name)),
        "expected hf:OWNER/NAME"
    );
    Ok(Repo::new(name.to_owned(), kind))
}

fn status(error: &ApiError) -> Option<u16> {
    match error {
        ApiError::RequestError(cause) if let ureq::Error::StatusCode(status) = **cause => {
            Some(status)
        }
        _ => None,
    }
}

fn explain(error: ApiError) -> anyhow::Error {
    match status(&error) {
        Some(status @ (401 | 403 | 404)) => {
            anyhow!("the Hub answered {status}: check the name, and HF_TOKEN if it is private")
        }
        // Its text already holds that of its cause.
        _ => anyhow!("{error}"),
    }
}

struct Download {
    name: String,
    transfer: Option<Transfer>,
}

impl hf_hub::api::Progress for Download {
    fn init(&mut self, size: usize, _: &str) {
        if self.transfer.replace(Transfer::new(0, Some(size as u64))).is_none() {
            note(format_args!("Downloading {} from the Hub.", self.name));
        }
    }

    fn update(&mut self, size: usize) {
        self.transfer.iter_mut().for_each(|transfer| transfer.advance(size));
    }

    fn finish(&mut self) {}
}
