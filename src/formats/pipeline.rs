//! One thread cuts the input into jobs, all of them parse, and the first takes the results in order.

use std::collections::VecDeque;
use std::fmt;
use std::ops::ControlFlow::{self, Continue};
use std::sync::mpsc::{Receiver, channel};

use anyhow::{Result, bail, ensure};

use super::{Hints, InputReport, Item, Reading, Rejection, ScoreUse, Side, Tally, Unit};
use crate::support::parallel::work_until;

/// The input that a thread parses at a time.
const BATCH_BYTES: usize = 1 << 16;
/// Bounds the memory of the batches that wait, on any number of threads.
const MOST_BATCHES_AHEAD: usize = 32;

/// Where something stands in its file, counted from 1.
#[derive(Clone, Copy)]
pub enum Place {
    Line(u64),
    /// The line on which a game begins, and its number.
    Game(u64, u64),
    Row(u64),
    Record(u64),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(number) | Self::Game(number, _) => write!(f, "line {number}"),
            Self::Row(number) => write!(f, "row {number}"),
            Self::Record(number) => write!(f, "record {number}"),
        }
    }
}

/// What a job has to say besides its items.
pub enum Event {
    /// What follows is from this input, as the user named it.
    Input(String),
    /// What follows is from this file, which may be one of many in an archive.
    File(String),
    Reading(Reading),
    Rejected(Place, Rejection),
    /// Something that cannot be used, under a heading and with a message that says where it is.
    Problem(&'static str, String),
    /// Something left out on purpose.
    Skipped(&'static str),
    Mended(Place, &'static str),
    /// So many parts of an item that is kept were left out, for this reason.
    LeftOut(Place, &'static str, u64),
    Failed(Place, anyhow::Error),
}

/// Where a job puts what it has parsed.
pub struct Output<'a> {
    pub hints: &'a Hints,
    emit: &'a mut dyn FnMut(Result<Item, Event>),
}

impl Output<'_> {
    pub fn item(&mut self, item: Item) {
        (self.emit)(Ok(item));
    }

    pub fn event(&mut self, event: Event) {
        (self.emit)(Err(event));
    }

    pub fn reject(&mut self, place: Place, rejection: Rejection) {
        self.event(Event::Rejected(place, rejection));
    }

    pub fn skip(&mut self, reason: &'static str) {
        self.event(Event::Skipped(reason));
    }

    pub fn parsed(&mut self, place: Place, parsed: Result<Item, Rejection>) {
        (self.emit)(parsed.map_err(|rejection| Event::Rejected(place, rejection)));
    }

    /// Counts scores and the like that are not kept, for a caller that wanted them.
    pub fn leave_out(&mut self, place: Place, reason: &'static str, count: u64) {
        if count > 0 && self.hints.scores != ScoreUse::Ignored {
            self.event(Event::LeftOut(place, reason, count));
        }
    }
}

type Job = Box<dyn FnOnce(&mut Output) + Send>;

/// Where a reader puts its jobs. Its methods fail once no more input is wanted.
pub struct Sink<'a> {
    pub hints: &'a Hints,
    /// Whether any table has had the columns that the hints name.
    pub has_found_columns: bool,
    batch: Vec<Job>,
    bytes: usize,
    /// Starts a batch, and takes results until at most so many batches wait.
    submit: &'a mut dyn FnMut(Vec<Job>, usize) -> Result<()>,
}

impl Sink<'_> {
    /// `bytes` is about the size of the input that the job holds.
    pub fn push(
        &mut self,
        bytes: usize,
        job: impl FnOnce(&mut Output) + Send + 'static,
    ) -> Result<()> {
        self.batch.push(Box::new(job));
        self.bytes += bytes + size_of::<Item>();
        if self.bytes < BATCH_BYTES {
            return Ok(());
        }
        self.submit(MOST_BATCHES_AHEAD.min(4 * rayon::current_num_threads()))
    }

    pub fn event(&mut self, event: Event) -> Result<()> {
        self.push(0, |output| output.event(event))
    }

    /// Announces a format that defines its scores itself, and refuses hints that say otherwise.
    pub fn begin_fixed(
        &mut self,
        format: &'static str,
        side: Side,
        (unit, scale): (Option<Unit>, &str),
    ) -> Result<()> {
        let scores = format!("{scale}, {}", side.words());
        let Hints { side: said_side, unit: said_unit, .. } = *self.hints;
        ensure!(
            said_side.is_none_or(|said| said == side)
                && said_unit.is_none_or(|said| Some(said) == unit),
            "it holds {format}, whose scores are {scores}; drop --scores and --score-unit"
        );
        self.event(Event::Reading(Reading { scores: Some(scores), ..Reading::of(format) }))
    }

    /// Returns when every job so far has been taken.
    pub fn drain(&mut self) -> Result<()> {
        self.submit(0)
    }

    fn submit(&mut self, may_wait: usize) -> Result<()> {
        self.bytes = 0;
        (self.submit)(std::mem::take(&mut self.batch), may_wait)
    }
}

/// Runs the jobs that `read` makes. Each item goes through `prepare` on the thread that parsed it,
/// and then to `visit` on this one, until that breaks.
pub fn run<T: Send>(
    hints: &Hints,
    tally: &mut Tally,
    prepare: impl Fn(Item) -> T + Sync,
    mut visit: impl FnMut(T, &mut Tally) -> Result<ControlFlow<()>>,
    read: impl FnOnce(&mut Sink) -> Result<()>,
) -> Result<ControlFlow<()>> {
    let parse = |jobs: Vec<Job>| {
        let mut results = Vec::with_capacity(jobs.len());
        let emit =
            &mut |parsed: Result<Item, Event>| results.push(parsed.map(&prepare).map_err(Box::new));
        let mut output = Output { hints, emit };
        jobs.into_iter().for_each(|job| job(&mut output));
        results
    };
    let mut file = String::new();
    let mut take = |receiver: Receiver<Vec<Result<T, Box<Event>>>>| {
        for result in work_until(&receiver)? {
            match result {
                Ok(item) => match visit(item, tally)? {
                    Continue(()) => {}
                    stop => return Ok(stop),
                },
                Err(event) => record(*event, &mut file, tally)?,
            }
        }
        Ok(Continue(()))
    };
    rayon::in_place_scope_fifo(|scope| {
        let (mut waiting, mut flow) = (VecDeque::new(), Ok(Continue(())));
        let submit = &mut |jobs, may_wait| {
            let (sender, receiver) = channel();
            let parse = &parse;
            scope.spawn_fifo(move |_| drop(sender.send(parse(jobs))));
            waiting.push_back(receiver);
            while matches!(flow, Ok(Continue(()))) && waiting.len() > may_wait {
                flow = take(waiting.pop_front().expect("one waits"));
            }
            ensure!(matches!(flow, Ok(Continue(()))), "no more input is wanted");
            Ok(())
        };
        let mut sink =
            Sink { hints, has_found_columns: false, batch: Vec::new(), bytes: 0, submit };
        // What came before a fault is still taken, and may be all that is wanted.
        let read = read(&mut sink).and(sink.drain());
        match flow {
            Ok(Continue(())) => read.map(Continue),
            stopped => stopped,
        }
    })
}

fn record(event: Event, file: &mut String, tally: &mut Tally) -> Result<()> {
    match event {
        Event::Input(name) => tally.inputs.push(InputReport { name, readings: Vec::new() }),
        Event::File(name) => *file = name,
        Event::Reading(reading) => tally.describe(reading),
        Event::Rejected(place, Rejection { reason, detail }) => {
            let game = if let Place::Game(_, number) = place {
                format!(" game {number}")
            } else {
                String::new()
            };
            tally.reject(reason, format_args!("{file}, {place}: skipped{game}, {detail}"));
        }
        Event::Problem(reason, message) => tally.reject(reason, message),
        Event::Skipped(reason) => tally.skip(reason),
        Event::Mended(place, what) => {
            tally.repair(what, format_args!("{file}, {place}: dropped an {what}"))
        }
        Event::LeftOut(place, reason, count) => {
            tally.leave_out(reason, count, format_args!("{file}, {place}"))
        }
        Event::Failed(place, error) => bail!("{file}, {place}: {error:#}"),
    }
    Ok(())
}
