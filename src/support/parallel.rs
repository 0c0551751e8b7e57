//! Waiting for work that was handed to the thread pool.

use std::sync::mpsc::Receiver;

use anyhow::Result;

/// This thread may be the pool's only one, so it takes on the pool's work before it waits.
pub fn work_until<T>(receiver: &Receiver<T>) -> Result<T> {
    loop {
        if let Ok(value) = receiver.try_recv() {
            return Ok(value);
        }
        if rayon::yield_now() != Some(rayon::Yield::Executed) {
            return Ok(receiver.recv()?);
        }
    }
}
