//! A folder's files as one commit to a model on the Hub, with large files sent by Git LFS.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use hf_hub::RepoType;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use ureq::http::{Response, StatusCode, header};
use ureq::{Body, SendBody};

use super::hub::repository;
use super::{Hub, agent};
use crate::support::files;
use crate::support::progress::{Progress, count, note};

const JSON: &str = "application/json";
const LFS_JSON: &str = "application/vnd.git-lfs+json";
/// The Hub tells text from data by this many of a file's first bytes.
const SAMPLE_BYTES: usize = 512;
const COMPLAINT_CHARS: usize = 300;

#[derive(Deserialize)]
struct Action {
    href: String,
    /// For an upload in parts: `chunk_size`, and a URL under each part's number.
    #[serde(default)]
    header: BTreeMap<String, String>,
}

/// The bytes of a large file on their way, one part after another.
struct Sending<'a> {
    rest: &'a [u8],
    sent: usize,
    total: usize,
    progress: Progress,
}

impl Read for Sending<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.rest.read(buffer)?;
        self.sent += read;
        self.progress.update(
            self.sent as u64 / 1000,
            Some(self.sent as f64 / self.total as f64),
            String::new,
        );
        Ok(read)
    }
}

impl Hub {
    /// Creates the model `OWNER/NAME`, and says whether it is new.
    pub fn create_model(&self, name: &str, is_public: bool) -> Result<bool> {
        repository(name, RepoType::Model)?;
        ensure!(
            self.token.is_some(),
            "uploading needs a token with write access, in HF_TOKEN or from `hf auth login`"
        );
        let (owner, name) = name.split_once('/').unwrap_or_default();
        let request =
            json!({"organization": owner, "name": name, "type": "model", "private": !is_public});
        let response =
            self.post(&format!("{}/api/repos/create", self.endpoint), JSON, request.to_string())?;
        if response.status() == StatusCode::CONFLICT {
            return Ok(false);
        }
        self.checked(response).map(|_| true)
    }

    /// Commits the files of `folder`, and returns the model's address.
    pub fn upload(&self, name: &str, folder: &Path) -> Result<String> {
        let api = format!("{}/api/models/{name}", self.endpoint);
        let mut commit =
            vec![json!({"key": "header", "value": {"summary": "Upload with chessformer"}})];
        for entry in folder.read_dir()? {
            let path = entry?.file_name().to_string_lossy().into_owned();
            let bytes = files::read(&folder.join(&path))?;
            note(format_args!("Uploading {path} ({} bytes).", count(bytes.len() as u64)));
            let sample = BASE64_STANDARD.encode(&bytes[..bytes.len().min(SAMPLE_BYTES)]);
            let request = json!({"files": [{"path": path, "size": bytes.len(), "sample": sample}]});
            let modes: Value = self.exchange(&format!("{api}/preupload/main"), JSON, &request)?;
            commit.push(match modes["files"][0]["uploadMode"].as_str() {
                Some("regular") => {
                    let content = BASE64_STANDARD.encode(&bytes);
                    json!({"key": "file", "value": {"path": path, "encoding": "base64", "content": content}})
                }
                Some("lfs") => {
                    let oid = self.send_large(name, &bytes).with_context(|| format!("cannot upload {path}"))?;
                    json!({"key": "lfsFile", "value": {"path": path, "algo": "sha256", "oid": oid, "size": bytes.len()}})
                }
                _ => bail!("the Hub takes {path} neither as text nor by Git LFS"),
            });
        }
        let lines = commit.iter().map(|line| format!("{line}\n")).collect();
        self.checked(self.post(&format!("{api}/commit/main"), "application/x-ndjson", lines)?)?;
        Ok(format!("{}/{name}", self.endpoint))
    }

    /// Stores `bytes` unless the Hub has them, and returns their id.
    fn send_large(&self, name: &str, bytes: &[u8]) -> Result<String> {
        let oid = format!("{:x}", Sha256::digest(bytes));
        let object = json!({"oid": oid, "size": bytes.len()});
        let request = json!({
            "operation": "upload", "transfers": ["basic", "multipart"], "hash_algo": "sha256",
            "ref": {"name": "main"}, "objects": [object],
        });
        let url = format!("{}/{name}.git/info/lfs/objects/batch", self.endpoint);
        let answer = &self.exchange::<Value>(&url, LFS_JSON, &request)?["objects"][0];
        ensure!(
            answer["error"].is_null(),
            "the Hub refused it: {}",
            self.censored(&answer["error"].to_string())
        );
        let action = |name: &str| Option::<Action>::deserialize(&answer["actions"][name]);
        let mut sending = Sending {
            rest: &[],
            sent: 0,
            total: bytes.len(),
            progress: Progress::new("upload", "kB"),
        };
        let mut put = |url: &str, part| {
            sending.rest = part;
            let request = agent().put(url).header(header::CONTENT_LENGTH, part.len());
            self.checked(request.send(SendBody::from_reader(&mut sending))?)
        };
        match &action("upload")? {
            Some(Action { href, header }) if let Some(size) = header.get("chunk_size") => {
                let urls: BTreeMap<u64, &String> =
                    header.iter().filter_map(|(key, url)| Some((key.parse().ok()?, url))).collect();
                let chunks = bytes.chunks(size.parse::<std::num::NonZeroUsize>()?.get());
                ensure!(urls.len() == chunks.len(), "the Hub asked for another number of parts");
                let mut parts = Vec::new();
                for (url, chunk) in urls.into_values().zip(chunks) {
                    let response = put(url, chunk)?;
                    let etag =
                        response.headers().get(header::ETAG).context("a part got no receipt")?;
                    parts.push(json!({"partNumber": parts.len() + 1, "etag": etag.to_str()?}));
                }
                self.checked(self.post(
                    href,
                    LFS_JSON,
                    json!({"oid": oid, "parts": parts}).to_string(),
                )?)?;
            }
            Some(Action { href, .. }) => drop(put(href, bytes)?),
            None => {}
        }
        if let Some(Action { href, .. }) = action("verify")? {
            self.checked(self.post(&href, LFS_JSON, object.to_string())?)?;
        }
        Ok(oid)
    }

    fn exchange<T: DeserializeOwned>(&self, url: &str, kind: &str, request: &Value) -> Result<T> {
        Ok(self.checked(self.post(url, kind, request.to_string())?)?.body_mut().read_json()?)
    }

    /// The token goes to the Hub alone, and never to a store that the Hub names.
    fn post(&self, url: &str, kind: &str, body: String) -> Result<Response<Body>> {
        let mut request = agent().post(url).content_type(kind);
        if kind == LFS_JSON {
            request = request.header(header::ACCEPT, kind);
        }
        if url.starts_with(&format!("{}/", self.endpoint)) {
            request = self.authorised(request);
        }
        request.send(body).with_context(|| format!("cannot reach {}", self.endpoint))
    }

    fn checked(&self, mut response: Response<Body>) -> Result<Response<Body>> {
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let complaint = self.censored(&response.body_mut().read_to_string().unwrap_or_default());
        let is_refused = [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&status);
        let advice =
            if is_refused { "; the token needs write access to this owner's models" } else { "" };
        bail!("the Hub answered {status}: {complaint}{advice}")
    }

    /// A server's words, made fit to print. They may quote the token.
    fn censored(&self, text: &str) -> String {
        let text =
            self.token.as_ref().map_or(text.to_owned(), |token| text.replace(token, "<token>"));
        text.chars().filter(|c| !c.is_control()).take(COMPLAINT_CHARS).collect()
    }
}
