//! One call to `hf-hub`, with what it lacks: a time limit, a bar, and waiting out a rate limit.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};
use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler, UploadEvent};
use hf_hub::{HFError, HFResult};

use super::{ATTEMPTS, back_off, check_for_stop};
use crate::support::progress::{Progress, duration};

const COMPLAINT_CHARS: usize = 300;

/// The bytes of a transfer, as the library reports them.
#[derive(Default)]
pub struct Meter {
    done: AtomicU64,
    total: AtomicU64,
}

impl ProgressHandler for Meter {
    fn on_progress(&self, event: &ProgressEvent) {
        let (done, total) = match event {
            ProgressEvent::Download(DownloadEvent::Progress { files })
                if let [file] = &files[..] =>
            {
                (file.bytes_completed, file.total_bytes)
            }
            ProgressEvent::Download(DownloadEvent::AggregateProgress {
                bytes_completed,
                total_bytes,
                ..
            })
            | ProgressEvent::Upload(UploadEvent::Progress {
                bytes_completed, total_bytes, ..
            }) => (*bytes_completed, *total_bytes),
            _ => return,
        };
        self.done.fetch_max(done, Relaxed);
        self.total.fetch_max(total, Relaxed);
    }
}

/// Makes `request`, and gives up when nothing has moved for `patience`.
pub fn call<T: Send + 'static>(
    patience: Duration,
    request: impl Fn(Arc<Meter>) -> HFResult<T> + Clone + Send + 'static,
) -> Result<T> {
    let mut attempt = 1;
    loop {
        match watch(patience, request.clone())? {
            Err(HFError::RateLimited { retry_after, .. }) if attempt < ATTEMPTS => {
                back_off(attempt, retry_after)?
            }
            answer => return answer.map_err(explain),
        }
        attempt += 1;
    }
}

fn watch<T: Send + 'static>(
    patience: Duration,
    request: impl FnOnce(Arc<Meter>) -> T + Send + 'static,
) -> Result<T> {
    let (meter, (sender, answer)) = (Arc::<Meter>::default(), mpsc::channel());
    let reported = meter.clone();
    std::thread::Builder::new().spawn(move || sender.send(request(reported)))?;
    let (mut bar, mut seen, mut moved) = (None, 0, Instant::now());
    loop {
        match answer.recv_timeout(Duration::from_millis(100)) {
            Ok(answer) => return Ok(answer),
            Err(mpsc::RecvTimeoutError::Timeout) => check_for_stop()?,
            Err(_) => bail!("the Hub's client failed"),
        }
        let done = meter.done.load(Relaxed);
        if done > seen {
            (seen, moved) = (done, Instant::now());
            let share = done as f64 / meter.total.load(Relaxed).max(done) as f64;
            let bar = bar.get_or_insert_with(|| Progress::new("transfer", "kB"));
            bar.update(done / 1000, Some(share), String::new);
        }
        let limit = duration(patience.as_secs_f64());
        ensure!(moved.elapsed() < patience, "the Hub sent nothing for {limit}");
    }
}

fn explain(error: HFError) -> anyhow::Error {
    let advice = match &error {
        HFError::Forbidden { context } if context.error_code.as_deref() == Some("GatedRepo") => {
            "; it is gated, so ask for access on its page, and set HF_TOKEN"
        }
        HFError::Forbidden { .. } => "; the token in HF_TOKEN does not allow this",
        HFError::AuthRequired { .. }
        | HFError::RepoNotFound { .. }
        | HFError::RevisionNotFound { .. } => {
            "; check the name and revision, and HF_TOKEN if it is private"
        }
        _ => "",
    };
    let complaint = match error {
        HFError::Request { source, .. } => format!("{:#}", anyhow!(source.without_url())),
        other => other.to_string(),
    };
    // A server's words may quote the token.
    let words = complaint.split(' ').map(|word| match word.find("hf_") {
        Some(0) => "<token>",
        _ => word,
    });
    let complaint = Vec::from_iter(words).join(" ");
    anyhow!("{}{advice}", complaint.chars().take(COMPLAINT_CHARS).collect::<String>())
}
