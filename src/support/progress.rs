//! Progress and notes on standard error: a bar on a terminal, plain lines anywhere else.

use std::fmt::Display;
use std::io::{IsTerminal, Write, stderr};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use indicatif::{HumanCount, MultiProgress, ProgressBar, ProgressStyle};

use super::text::printable;

const BAR_STEPS: u64 = 1000;
const BAR_INTERVAL: Duration = Duration::from_millis(100);
const LINE_INTERVAL: Duration = Duration::from_secs(30);

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Prints a line above any bar.
pub fn note(message: impl Display) {
    // A closed standard error must not stop the job.
    BARS.suspend(|| drop(writeln!(stderr(), "{message}")));
}

/// Prints a warning above any bar.
pub fn warn(message: impl Display) {
    let label = console::style("warning:").for_stderr().yellow();
    note(format_args!("{label} {}", printable(&message.to_string())));
}

/// A number with thousands separated.
pub fn count(number: u64) -> impl Display {
    HumanCount(number)
}

/// A number of things, as in `1 game` and `2,000 games`.
pub fn counted(number: u64, thing: &str) -> String {
    format!("{} {thing}{}", count(number), if number == 1 { "" } else { "s" })
}

/// A duration such as `42s`, `3m 07s` or `5h 12m`.
pub fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        s @ 0..60 => format!("{s}s"),
        s @ 60..3600 => format!("{}m {:02}s", s / 60, s % 60),
        s => format!("{}h {:02}m", s / 3600, s / 60 % 60),
    }
}

/// The progress of one job, with its speed and the time left.
pub struct Progress {
    title: &'static str,
    unit: &'static str,
    bar: Option<ProgressBar>,
    started: Instant,
    shown: Instant,
    /// The units and share done before this process began, which say nothing of its speed.
    head_start: (u64, f64),
}

impl Progress {
    pub fn new(title: &'static str, unit: &'static str) -> Self {
        let bar = stderr().is_terminal().then(|| {
            let style = ProgressStyle::with_template("{prefix:.bold} {bar:16.cyan/dim} {wide_msg}")
                .expect("the template is valid")
                .progress_chars("━╸─");
            BARS.add(ProgressBar::new(BAR_STEPS).with_style(style).with_prefix(title))
        });
        let now = Instant::now();
        Self { title, unit, bar, started: now, shown: now, head_start: (0, 0.0) }
    }

    /// For a resumed job: the units and the share that were already done.
    pub fn resumed_at(mut self, done: u64, share: f64) -> Self {
        self.head_start = (done, share);
        self
    }

    /// Reports `done` units, which are `share` of the job where that is known.
    pub fn update(&mut self, done: u64, share: Option<f64>, detail: impl FnOnce() -> String) {
        let interval = if self.bar.is_some() { BAR_INTERVAL } else { LINE_INTERVAL };
        if self.shown.elapsed() < interval {
            return;
        }
        self.shown = Instant::now();
        let seconds = self.started.elapsed().as_secs_f64();
        let rate = done.saturating_sub(self.head_start.0) as f64 / seconds;
        let rate = if rate < 10.0 { format!("{rate:.1}") } else { count(rate as u64).to_string() };
        let mut parts = vec![format!("{} {}", count(done), self.unit), format!("{rate}/s")];
        if let Some(share) = share.filter(|&share| share > self.head_start.1) {
            let left = seconds * (1.0 - share).max(0.0) / (share - self.head_start.1);
            parts.push(format!("{} left", duration(left)));
        }
        parts.extend(Some(detail()).filter(|detail| !detail.is_empty()));
        match &self.bar {
            Some(bar) => {
                bar.set_position((share.unwrap_or(0.0) * BAR_STEPS as f64) as u64);
                bar.set_message(parts.join(", "));
            }
            None => note(format_args!("{}: {}", self.title, parts.join(", "))),
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(bar) = &self.bar {
            bar.finish_and_clear();
            BARS.remove(bar);
        }
    }
}
