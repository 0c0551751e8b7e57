//! Labelling a stream of positions with a teacher: an engine, or a network.

use std::collections::{HashSet, VecDeque};
use std::ops::ControlFlow::{self, Break, Continue};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::selection::{Candidate, Selection, Selector};
use crate::chess::{Game, Label, Situation, fen, position_key};
use crate::formats::{Annotation, Inputs, LabelFile, Tally};
use crate::support::interrupt;
use crate::support::progress::{Progress, counted, note};

/// After this many positions fail in a row, the fault is the engine's and not theirs.
const MAX_FAILURES_IN_A_ROW: u32 = 5;

/// Labels positions, and answers in the order in which it was asked.
pub trait Teacher {
    /// Who it is, with every setting that its labels depend on.
    fn name(&self) -> &str;

    /// How many questions should wait, to keep it busy.
    fn capacity(&self) -> usize;

    fn ask(&mut self, situation: Situation);

    /// Waits for the answer to the oldest question, if one is open.
    fn answer(&mut self) -> Option<Result<Annotation>>;
}

pub struct Options {
    pub output: PathBuf,
    /// The number of labels that the output should hold.
    pub limit: Option<u64>,
    pub selection: Selection,
    pub sieve: Option<Sieve>,
}

#[derive(Debug, Serialize)]
pub struct Report {
    /// Its `positions` are all the labels in the output.
    #[serde(flatten)]
    pub tally: Tally,
    /// The labels that the output already held.
    pub resumed_from: u64,
}

/// Says of each position whether it is worth a label.
pub type Sieve = Box<dyn Fn(&[&Situation]) -> Result<Vec<bool>>>;

/// Labels the positions of `inputs` and then of `games`, skipping those that the output has.
pub fn annotate(
    inputs: &Inputs,
    games: impl Iterator<Item = Result<Game>>,
    teacher: &mut dyn Teacher,
    options: &Options,
) -> Result<Report> {
    let started = Instant::now();
    let mut tally = Tally::default();
    let mut job = Job::start(teacher, options)?;
    let resumed_from = job.written;
    let run = || {
        let flow = inputs.read(&mut tally, |item, tally| {
            let candidates = job.selector.select(item, tally);
            job.take(candidates, inputs.share_read(), tally)
        })?;
        if flow.is_continue() {
            let total = games.size_hint().1;
            for (number, game) in games.enumerate() {
                let share = total.map(|total| number as f64 / total as f64);
                let candidates = job.selector.select_from_game(&game?, &mut tally);
                if job.take(candidates, share, &mut tally)?.is_break() {
                    break;
                }
            }
        }
        while !job.pending.is_empty() && !interrupt::requested() {
            job.write_next(&mut tally)?;
        }
        anyhow::Ok(())
    };
    // The labels made so far are saved even when the job fails.
    run().and(job.file.close())?;
    tally.positions = job.written;
    tally.seconds = started.elapsed().as_secs_f64();
    if job.written == 0 && !interrupt::requested() {
        return Err(tally.nothing_found("position"));
    }
    Ok(Report { tally, resumed_from })
}

struct Job<'a> {
    selector: Selector,
    sieve: Option<&'a Sieve>,
    teacher: &'a mut dyn Teacher,
    pending: VecDeque<Candidate>,
    file: LabelFile,
    part: Option<String>,
    /// Positions that an earlier run labelled, until the input reaches them again.
    done: HashSet<u64>,
    written: u64,
    limit: u64,
    failures_in_a_row: u32,
    progress: Progress,
    /// How much of the input had been read when this run first needed the engine, and now.
    share_read: Option<(f64, f64)>,
    resumed_from: u64,
}

impl<'a> Job<'a> {
    fn start(teacher: &'a mut dyn Teacher, options: &'a Options) -> Result<Self> {
        let (mut done, mut written) = (HashSet::new(), 0);
        let (index, parts) = options.selection.part;
        let part = (parts > 1).then(|| format!("{}/{parts}", index + 1));
        let file = LabelFile::open(&options.output, |earlier| {
            let theirs = earlier.teacher.as_deref().unwrap_or("another program");
            ensure!(
                theirs == teacher.name(),
                "its labels come from \"{theirs}\", not \"{}\"; choose another output",
                teacher.name()
            );
            if let Some(theirs) = earlier.part.filter(|theirs| Some(theirs) != part.as_ref()) {
                anyhow::bail!("it holds --part {theirs}; give that, or choose another output");
            }
            done.insert(position_key(&earlier.label.situation.position));
            written += 1;
            Ok(())
        })?;
        if written > 0 {
            note(format_args!(
                "Resuming after the {} in {}.",
                counted(written, "label"),
                options.output.display()
            ));
        }
        Ok(Self {
            selector: Selector::new(options.selection.clone()),
            sieve: options.sieve.as_ref(),
            teacher,
            pending: VecDeque::new(),
            file,
            part,
            done,
            written,
            limit: options.limit.unwrap_or(u64::MAX),
            failures_in_a_row: 0,
            progress: Progress::new("annotate", "labels").resumed_at(written, 0.0),
            share_read: None,
            resumed_from: written,
        })
    }

    fn take(
        &mut self,
        mut candidates: Vec<Candidate>,
        share_read: Option<f64>,
        tally: &mut Tally,
    ) -> Result<ControlFlow<()>> {
        candidates
            .retain(|candidate| !self.done.remove(&position_key(&candidate.situation.position)));
        if let Some(sieve) = self.sieve {
            let situations: Vec<_> =
                candidates.iter().map(|candidate| &candidate.situation).collect();
            let mut verdicts = sieve(&situations)?.into_iter();
            candidates.retain(|_| verdicts.next() == Some(true));
        }
        for candidate in candidates {
            if self.must_stop() {
                break;
            }
            let first = self.share_read.map(|(first, _)| first);
            self.share_read = share_read.map(|now| (first.unwrap_or(now), now));
            self.teacher.ask(candidate.situation.clone());
            self.pending.push_back(candidate);
            // Near the limit every answer is awaited, since a failure leaves room for one more.
            while self.pending.len() as u64 >= self.room().max(1) && !interrupt::requested() {
                self.write_next(tally)?;
            }
        }
        Ok(if self.must_stop() { Break(()) } else { Continue(()) })
    }

    fn room(&self) -> u64 {
        self.limit.saturating_sub(self.written).min(self.teacher.capacity() as u64)
    }

    fn must_stop(&self) -> bool {
        self.written >= self.limit || interrupt::requested()
    }

    fn write_next(&mut self, tally: &mut Tally) -> Result<()> {
        let Some((Candidate { situation, game, solution }, answer)) =
            self.pending.pop_front().zip(self.teacher.answer())
        else {
            return Ok(());
        };
        let Annotation { label, depth, .. } = match answer {
            Ok(annotation) => annotation,
            Err(error) => {
                self.failures_in_a_row += 1;
                if self.failures_in_a_row == MAX_FAILURES_IN_A_ROW {
                    return Err(error.context("the teacher fails on every position"));
                }
                let message = format!("skipped {}: {error:#}", fen(&situation.position));
                tally.reject("engine failure", message);
                return Ok(());
            }
        };
        let label = Label { game, ..label };
        let label = match solution {
            Some(solution) => label.overruled_by(solution),
            None => label,
        };
        let teacher = Some(self.teacher.name().to_owned());
        self.file.write(&Annotation { depth, teacher, part: self.part.clone(), ..label.into() })?;
        self.failures_in_a_row = 0;
        self.written += 1;
        self.progress.update(self.written, self.share_of_this_run(), String::new);
        Ok(())
    }

    /// The job ends at the limit or at the end of the input, whichever is nearer.
    fn share_of_this_run(&self) -> Option<f64> {
        let of_limit =
            (self.written - self.resumed_from) as f64 / (self.limit - self.resumed_from) as f64;
        let of_input = self.share_read.filter(|&(first, now)| now > first);
        let of_input = of_input.map(|(first, now)| (now - first) / (1.0 - first));
        let of_limit = (self.limit < u64::MAX).then_some(of_limit);
        of_limit.into_iter().chain(of_input).reduce(f64::max)
    }
}
