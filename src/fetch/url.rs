//! One file from a URL. A download that breaks off goes on from where it stopped.

use std::fs;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::blocking::{Client, RequestBuilder, Response};
use reqwest::{StatusCode, Url, header};

use super::{ATTEMPTS, USER_AGENT, back_off, cache_entry, check_for_stop, patience};
use crate::support::files;
use crate::support::progress::{Progress, note};

/// A URL without its password and query, which may hold secrets.
pub fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

/// The cached copy of `url`, downloaded if there is none.
pub fn fetch(url: &Url) -> Result<PathBuf> {
    let path = cache_entry(url.as_str())?;
    if !path.exists() {
        note(format_args!("Downloading {} to {}.", shown(url), path.display()));
        download(url, &path).with_context(|| format!("cannot download {}", shown(url)))?;
    }
    Ok(path)
}

/// Sends `request`, and again while the server is busy.
fn send(request: impl Fn() -> RequestBuilder) -> Result<Response> {
    let mut attempt = 1;
    loop {
        let response = request().send().map_err(reqwest::Error::without_url)?;
        if attempt == ATTEMPTS || !matches!(response.status().as_u16(), 408 | 429 | 500 | 502..=504)
        {
            return Ok(response);
        }
        let asked = response.headers().get(header::RETRY_AFTER);
        let seconds = asked.and_then(|value| value.to_str().ok()?.parse().ok());
        back_off(attempt, seconds.map(Duration::from_secs))?;
        attempt += 1;
    }
}

/// Saves what `url` holds at `path`, which appears only when it is whole.
fn download(url: &Url, path: &Path) -> Result<()> {
    let [partial, version] =
        [".partial", ".version"].map(|suffix| files::with_suffix(path, suffix));
    let mut file = files::open_exclusively(&partial)?;
    let mut kept = file.metadata()?.len();
    // The time limit is on each read, and not on the whole download.
    let client = Client::builder().user_agent(USER_AGENT).timeout(patience()).build()?;
    let request = || client.get(url.clone()).header(header::ACCEPT_ENCODING, "identity");
    // The server sends the rest only if its file is still the one that was begun.
    let mut response = match fs::read_to_string(&version) {
        Ok(begun) if kept > 0 && !begun.is_empty() => send(|| {
            request()
                .header(header::RANGE, format!("bytes={kept}-"))
                .header(header::IF_RANGE, &begun)
        })?,
        _ => send(request)?,
    };
    if response.status() == StatusCode::RANGE_NOT_SATISFIABLE {
        response = send(request)?;
    }
    ensure!(response.status().is_success(), "the server answered {}", response.status());
    let headers = response.headers();
    let kind = headers.get(header::CONTENT_TYPE);
    let is_page = kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
    ensure!(!is_page, "it is a web page; give the link to the file itself");
    if response.status() != StatusCode::PARTIAL_CONTENT {
        kept = 0;
        file.set_len(0)?;
        let validator = headers.get(header::ETAG).or(headers.get(header::LAST_MODIFIED));
        fs::write(&version, validator.map_or(&[][..], |value| value.as_bytes()))?;
    }

    let total = response.content_length().map(|rest| kept + rest);
    let share = |bytes: u64| total.map(|total| bytes as f64 / total as f64);
    let mut progress =
        Progress::new("download", "kB").resumed_at(kept / 1000, share(kept).unwrap_or(0.0));
    let mut buffer = vec![0; 1 << 16];
    loop {
        check_for_stop()?;
        let read = response
            .read(&mut buffer)
            .map_err(|error| std::io::Error::from(error.kind()))
            .context("it broke off; run the command again to go on")?;
        if read == 0 {
            break;
        }
        file.write_all(&buffer[..read])?;
        kept += read as u64;
        progress.update(kept / 1000, share(kept), String::new);
    }
    file.sync_data()?;
    fs::rename(partial, path)?;
    Ok(fs::remove_file(version)?)
}
