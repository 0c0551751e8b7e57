//! The Hugging Face Hub, through `hf-hub` and the cache that the Python client also uses.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use hf_hub::repository::RepoTreeEntry;
use hf_hub::{HFClient, HFClientSync, HFRepositorySync, RepoType, RepoTypeDataset, RepoTypeModel};
use serde::{Deserialize, Serialize};

use super::call::call;
use super::{USER_AGENT, cache_entry, patience};
use crate::support::files;
use crate::support::progress::note;

/// An upload reports nothing while it hashes and commits.
const UPLOAD_PATIENCE: Duration = Duration::from_secs(600);

/// The Hub as the `HF_` variables describe it.
pub struct Hub {
    client: HFClientSync,
    is_offline: bool,
    /// Asks the Hub for its newest files, even if the cache has older ones.
    refreshes: bool,
}

/// `OWNER/NAME[@REVISION]`.
#[derive(Clone)]
struct Address {
    owner: String,
    name: String,
    revision: String,
}

impl Address {
    fn parse(text: &str) -> Result<Self> {
        let (repository, revision) = text.split_once('@').unwrap_or((text, "main"));
        let (owner, name) = repository.split_once('/').unwrap_or_default();
        let is_name = |part: &str| {
            part.starts_with(char::is_alphanumeric)
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        ensure!(
            [owner, name].into_iter().chain(revision.split('/')).all(is_name),
            "expected hf:OWNER/NAME or hf:OWNER/NAME@REVISION"
        );
        Ok(Self { owner: owner.into(), name: name.into(), revision: revision.into() })
    }
}

/// The files of one commit, with their sizes.
#[derive(Serialize, Deserialize)]
struct Listing {
    commit: String,
    sizes: BTreeMap<String, u64>,
}

/// A data set at one commit.
pub struct DataSet {
    repository: HFRepositorySync<RepoTypeDataset>,
    listing: Listing,
    is_offline: bool,
}

impl DataSet {
    /// `OWNER/NAME[@REVISION]`: as it is today if the Hub answers, or else as it was last seen.
    /// However often a command names it, it is one commit.
    pub fn open(name: &str) -> Result<Arc<Self>> {
        static OPENED: Mutex<BTreeMap<String, Arc<DataSet>>> = Mutex::new(BTreeMap::new());
        let mut opened = OPENED.lock().expect("no holder panics");
        if !opened.contains_key(name) {
            opened.insert(name.into(), Hub::from_environment()?.data_set(name)?.into());
        }
        Ok(opened[name].clone())
    }

    pub fn files(&self) -> Vec<String> {
        self.listing.sizes.keys().cloned().collect()
    }

    pub fn fetch(&self, file: &str) -> Result<PathBuf> {
        download(&self.repository, &self.listing, file, self.is_offline)
    }
}

impl Hub {
    pub fn from_environment() -> Result<Self> {
        let offline = std::env::var("HF_HUB_OFFLINE").unwrap_or_default().to_lowercase();
        let mut builder =
            HFClient::builder().endpoint(endpoint()).user_agent(USER_AGENT).retry_max_attempts(3);
        // The library would drop a token with a line end without a word.
        if let Some(token) = std::env::var("HF_TOKEN").ok().filter(|text| !text.trim().is_empty()) {
            builder = builder.token(token.trim());
        }
        Ok(Self {
            client: builder.build_sync().context("cannot set up the Hub's client")?,
            is_offline: ["1", "on", "yes", "true"].contains(&offline.as_str()),
            refreshes: false,
        })
    }

    pub fn refreshing(self) -> Self {
        Self { refreshes: true, ..self }
    }

    /// For each list in `wanted`, the first file that the model has. All are of one commit.
    pub fn model_files(&self, name: &str, wanted: &[&[&str]]) -> Result<Vec<PathBuf>> {
        let address = Address::parse(name)?;
        let repository = self.client.model(&address.owner, &address.name);
        let cached = wanted.iter().map(|choices| {
            choices.iter().find_map(|file| from_cache(&repository, &address.revision, file))
        });
        if let Some(paths) = cached.collect::<Option<_>>().filter(|_| !self.refreshes) {
            return Ok(paths);
        }
        let (asked, revision) = (repository.clone(), address.revision.clone());
        let commit = self.ask(move || Ok(asked.info().revision(&revision).send()?.sha))?;
        let listing = self.list(&repository, commit)?;
        let fetch = |choices: &&[&str]| {
            let file = choices.iter().find(|&&file| listing.sizes.contains_key(file));
            let file = file.with_context(|| format!("it has no {}", choices.join(" or ")))?;
            download(&repository, &listing, file, false)
        };
        let paths = wanted.iter().map(fetch).collect::<Result<_>>()?;
        // Only now does the name lead to the new commit, so a failure leaves the old one whole.
        if address.revision != listing.commit {
            let folder = format!("models--{}--{}/refs", address.owner, address.name);
            let reference = hf_hub::resolve_cache_dir().join(folder).join(address.revision);
            files::write_atomically(&reference, listing.commit.as_bytes())?;
        }
        Ok(paths)
    }

    fn data_set(&self, name: &str) -> Result<DataSet> {
        let Address { owner, name, revision } = Address::parse(name)?;
        let repository = self.client.dataset(&owner, &name);
        let last_seen = cache_entry(&format!("{}/{owner}/{name}@{revision}", endpoint()))?;
        let asked = repository.clone();
        let commit = self.ask(move || Ok(asked.info().revision(&revision).send()?.sha));
        let listing = match commit.and_then(|commit| self.list(&repository, commit)) {
            Ok(listing) => {
                files::write_atomically(&last_seen, &serde_json::to_vec(&listing)?)?;
                listing
            }
            Err(error) => {
                let Ok(bytes) = fs::read(last_seen) else { return Err(error) };
                note(format_args!("Reading {owner}/{name} from the cache: {error}."));
                serde_json::from_slice(&bytes)?
            }
        };
        Ok(DataSet { repository, listing, is_offline: self.is_offline })
    }

    fn list<T: RepoType>(
        &self,
        repository: &HFRepositorySync<T>,
        commit: Option<String>,
    ) -> Result<Listing> {
        // A commit and a name become a path in the cache, which they must not leave.
        let commit = commit.filter(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit()));
        let commit = commit.context("the Hub names no commit")?;
        let stays = |file: &str| {
            !file.contains('\\') && file.split('/').all(|part| !["", ".."].contains(&part))
        };
        let (asked, revision) = (repository.clone(), commit.clone());
        let tree =
            self.ask(move || asked.list_tree().revision(&revision).recursive(true).send())?;
        let sizes = tree.into_iter().filter_map(|entry| match entry {
            RepoTreeEntry::File { path, size, .. } if stays(&path) => Some((path, size)),
            _ => None,
        });
        Ok(Listing { commit, sizes: sizes.collect() })
    }

    pub fn has_model(&self, name: &str) -> Result<bool> {
        let address = Address::parse(name)?;
        let repository = self.client.model(address.owner, address.name);
        self.ask(move || repository.exists().send())
    }

    pub fn create_model(&self, name: &str, is_public: bool) -> Result<()> {
        ensure!(!name.contains('@'), "a new model has no revision; leave out the @");
        let (client, name) = (self.client.clone(), name.to_owned());
        let created = self.ask(move || {
            let request = client.create_repository().repo_id(&name).repo_type(RepoTypeModel);
            request.private(!is_public).send()
        });
        created.map(drop).context("creating a model needs a token with write access")
    }

    /// Commits the files of `folder`, and returns the model's address.
    pub fn upload(&self, name: &str, folder: &Path) -> Result<String> {
        let Address { owner, name, revision } = Address::parse(name)?;
        let (repository, folder) = (self.client.model(&owner, &name), folder.to_owned());
        call(UPLOAD_PATIENCE, move |meter| {
            let request = repository.upload_folder().folder_path(&folder).revision(&revision);
            request.commit_message("Upload with chessformer").progress(meter).send()
        })?;
        Ok(format!("{}/{owner}/{name}", endpoint()))
    }

    fn ask<T: Send + 'static>(
        &self,
        request: impl Fn() -> hf_hub::HFResult<T> + Clone + Send + 'static,
    ) -> Result<T> {
        ensure!(!self.is_offline, "HF_HUB_OFFLINE is set");
        call(patience(), move |_| request())
    }
}

fn endpoint() -> String {
    let chosen = std::env::var("HF_ENDPOINT").ok().filter(|url| !url.is_empty());
    chosen.as_deref().unwrap_or("https://huggingface.co").trim_end_matches('/').into()
}

fn from_cache<T: RepoType>(
    repository: &HFRepositorySync<T>,
    revision: &str,
    file: &str,
) -> Option<PathBuf> {
    repository.download_file().filename(file).revision(revision).local_files_only(true).send().ok()
}

fn download<T: RepoType>(
    repository: &HFRepositorySync<T>,
    listing: &Listing,
    file: &str,
    is_offline: bool,
) -> Result<PathBuf> {
    if let Some(path) = from_cache(repository, &listing.commit, file) {
        return Ok(path);
    }
    ensure!(!is_offline, "{file} is not in the cache, and HF_HUB_OFFLINE is set");
    note(format_args!("Fetching {}/{file} from the Hub.", repository.repo_path()));
    let (asked, name, commit) = (repository.clone(), file.to_owned(), listing.commit.clone());
    let path = call(patience(), move |meter| {
        asked.download_file().filename(&name).revision(&commit).progress(meter).send()
    });
    let path = path.with_context(|| format!("cannot download {file}"))?;
    // The library stores whatever a server sends, an error page too.
    if path.metadata()?.len() != listing.sizes[file] {
        for spoilt in [path.canonicalize()?, path] {
            drop(fs::remove_file(spoilt));
        }
        bail!("cannot download {file}: the Hub sent something else; try again");
    }
    Ok(path)
}
