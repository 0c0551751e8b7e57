//! One file from a URL. A download that breaks off goes on from where it stopped.

use std::fs;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ureq::RequestBuilder;
use ureq::http::{StatusCode, Uri, header};
use ureq::typestate::WithoutBody;

use super::{agent, cache_entry};
use crate::support::progress::{Progress, note};
use crate::support::{files, interrupt};

/// A URL without its password and query, which may hold secrets.
pub fn shown(url: &Uri) -> String {
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    let (scheme, host) = (url.scheme_str().unwrap_or_default(), url.host().unwrap_or_default());
    format!("{scheme}://{host}{port}{}", url.path())
}

/// The cached copy of `url`, downloaded if there is none.
pub fn fetch(url: &Uri) -> Result<PathBuf> {
    let path = cache_entry(&url.to_string())?;
    if !path.exists() {
        note(format_args!("Downloading {} to {}.", shown(url), path.display()));
        download(|| agent().get(url), &path)
            .with_context(|| format!("cannot download {}", shown(url)))?;
    }
    Ok(path)
}

/// Saves the answer to `request` at `path`, which appears only when it is whole.
pub fn download(request: impl Fn() -> RequestBuilder<WithoutBody>, path: &Path) -> Result<()> {
    let [partial, version] =
        [".partial", ".version"].map(|suffix| files::with_suffix(path, suffix));
    let mut file = files::open_exclusively(&partial)?;
    let mut kept = file.metadata()?.len();
    let request = || request().header(header::ACCEPT_ENCODING, "identity");
    // The server sends the rest only if its file is still the one that was begun.
    let mut response = match fs::read_to_string(&version) {
        Ok(begun) if kept > 0 && !begun.is_empty() => request()
            .header(header::RANGE, format!("bytes={kept}-"))
            .header(header::IF_RANGE, begun)
            .call()?,
        _ => request().call()?,
    };
    if response.status() == StatusCode::RANGE_NOT_SATISFIABLE {
        response = request().call()?;
    }
    ensure!(response.status().is_success(), "the server answered {}", response.status());
    let headers = response.headers();
    let is_page = response.body().mime_type() == Some("text/html");
    ensure!(!is_page, "it is a web page; give the link to the file itself");
    if response.status() != StatusCode::PARTIAL_CONTENT {
        kept = 0;
        file.set_len(0)?;
        let validator = headers.get(header::ETAG).or(headers.get(header::LAST_MODIFIED));
        fs::write(&version, validator.map_or(&[][..], |value| value.as_bytes()))?;
    }

    let total = response.body().content_length().map(|rest| kept + rest);
    let share = |bytes: u64| total.map(|total| bytes as f64 / total as f64);
    let mut progress =
        Progress::new("download", "kB").resumed_at(kept / 1000, share(kept).unwrap_or(0.0));
    let (mut body, mut buffer) = (response.into_body().into_reader(), vec![0; 1 << 16]);
    loop {
        ensure!(!interrupt::requested(), "it was stopped; run the command again to go on");
        let read =
            body.read(&mut buffer).context("it broke off; run the command again to go on")?;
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
