//! Ctrl-C: the first asks a long job to save and stop, the second ends the process.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;

/// What a shell reports for a program ended by Ctrl-C.
pub const EXIT_CODE: u8 = 130;

static REQUESTED: AtomicBool = AtomicBool::new(false);

/// Starts catching Ctrl-C. Call it once.
pub fn listen() -> Result<()> {
    Ok(ctrlc::set_handler(|| {
        if REQUESTED.swap(true, Ordering::Relaxed) {
            std::process::exit(EXIT_CODE.into());
        }
    })?)
}

/// Whether the user has asked the job to stop.
pub fn requested() -> bool {
    REQUESTED.load(Ordering::Relaxed)
}
