//! Ctrl-C, a scheduler's SIGTERM and a closed terminal all ask a long job to save and stop. A
//! second Ctrl-C ends the process.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// What a shell reports for a program ended by Ctrl-C.
pub const EXIT_CODE: u8 = 130;

static REQUESTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Starts catching the signals. Call it once.
pub fn listen() -> Result<()> {
    flag::register_conditional_shutdown(SIGINT, EXIT_CODE.into(), REQUESTED.clone())?;
    flag::register(SIGINT, REQUESTED.clone())?;
    flag::register(SIGTERM, REQUESTED.clone())?;
    #[cfg(unix)]
    if !is_under_nohup() {
        flag::register(signal_hook::consts::SIGHUP, REQUESTED.clone())?;
    }
    Ok(())
}

/// Whether the job was started so as to outlive its terminal, which catching SIGHUP would undo.
#[cfg(unix)]
fn is_under_nohup() -> bool {
    use std::io::IsTerminal;

    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    match ignored.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()) {
        Some(mask) => mask & 1 == 1,
        // Only Linux says so. `nohup` also takes standard error off the terminal.
        None => !std::io::stderr().is_terminal(),
    }
}

/// Whether the job has been asked to stop.
pub fn requested() -> bool {
    REQUESTED.load(Ordering::Relaxed)
}
