//! Calling a library that panics on damaged input.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use anyhow::{Result, anyhow};

thread_local!(static IS_EXPECTED: Cell<bool> = const { Cell::new(false) });

/// Turns a panic into an error, and keeps its message from the user.
pub fn unless_damaged<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_EXPECTED.get() {
                report(info);
            }
        }));
    });
    let before = IS_EXPECTED.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(read));
    IS_EXPECTED.set(before);
    result.unwrap_or_else(|_| Err(anyhow!("it is damaged")))
}
