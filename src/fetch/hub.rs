//! Downloads from the Hugging Face Hub, through the cache that its Python client also uses.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use hf_hub::{Cache, Repo, RepoType};
use ureq::RequestBuilder;
use ureq::http::{StatusCode, header};

use super::{agent, cache_entry, url};
use crate::support::files;
use crate::support::progress::note;

/// A renamed repository points to its new name.
const MOST_RENAMES: usize = 5;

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
        let url =
            format!("{}/api/{}", self.endpoint, repository(name, RepoType::Dataset)?.api_url());
        let ask = || {
            let mut response = self.authorised(agent().get(&url)).call()?;
            check(response.status())?;
            let info: serde_json::Value = response.body_mut().read_json()?;
            let files = info["siblings"].as_array().into_iter().flatten();
            anyhow::Ok(
                files.filter_map(|file| file["rfilename"].as_str()).collect::<Vec<_>>().join("\n"),
            )
        };
        let listing = cache_entry(&url)?;
        let text = match ask() {
            Ok(text) => files::write_atomically(&listing, text.as_bytes()).map(|()| text)?,
            Err(error) => std::fs::read_to_string(listing).map_err(|_| error)?,
        };
        // A name becomes a path in the cache, which it must not leave.
        let stays = |file: &&str| {
            !file.contains('\\') && file.split('/').all(|part| !["", ".."].contains(&part))
        };
        Ok(text.lines().filter(stays).map(str::to_owned).collect())
    }

    /// For a request to the Hub itself.
    pub(super) fn authorised<B>(&self, request: RequestBuilder<B>) -> RequestBuilder<B> {
        match &self.token {
            Some(token) => request.header(header::AUTHORIZATION, format!("Bearer {token}")),
            None => request,
        }
    }

    fn file(&self, repository: Repo, choices: &[&str]) -> Result<PathBuf> {
        let (name, cached) = (repository.url(), self.cache.repo(repository));
        if let Some(path) =
            choices.iter().find_map(|file| cached.get(file)).filter(|_| !self.refreshes)
        {
            return Ok(path);
        }
        let fetch = || {
            for file in choices {
                let url =
                    format!("{}/{name}/resolve/main/{}", self.endpoint, file.replace(' ', "%20"));
                let Some(commit) = self.commit_of(url.clone())? else { continue };
                let path = cached.pointer_path(&commit).join(file);
                if !path.exists() {
                    note(format_args!("Downloading {name}/{file} from the Hub."));
                    url::download(|| self.authorised(agent().get(&url)), &path)?;
                }
                cached.create_ref(&commit)?;
                return Ok(path);
            }
            Err(refusal(StatusCode::NOT_FOUND))
        };
        fetch().with_context(|| format!("cannot download {}", choices.join(" or ")))
    }

    /// The commit that holds the file at `url`, or `None` if there is no such file. The Hub names
    /// it before it sends a client on to where large files are stored.
    fn commit_of(&self, mut url: String) -> Result<Option<String>> {
        for _ in 0..MOST_RENAMES {
            let request = self.authorised(agent().head(&url));
            let response = request.config().max_redirects(0).build().call()?;
            if response.status() == StatusCode::NOT_FOUND {
                return Ok(None);
            }
            check(response.status())?;
            let field = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
            match (field("x-repo-commit"), field("location")) {
                (Some(commit), _) if commit.bytes().all(|byte| byte.is_ascii_alphanumeric()) => {
                    return Ok(Some(commit.to_owned()));
                }
                (None, Some(moved)) if moved.starts_with('/') => {
                    url = format!("{}{moved}", self.endpoint)
                }
                _ => break,
            }
        }
        bail!("{} does not answer as the Hub does", self.endpoint)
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

fn check(status: StatusCode) -> Result<()> {
    if status.is_success() || status.is_redirection() { Ok(()) } else { Err(refusal(status)) }
}

fn refusal(status: StatusCode) -> anyhow::Error {
    let is_about_the_name = matches!(status.as_u16(), 401 | 403 | 404);
    let advice =
        if is_about_the_name { "; check the name, and HF_TOKEN if it is private" } else { "" };
    anyhow::anyhow!("the Hub answered {status}{advice}")
}
