//! A pool of engines that answers in the order in which it was asked.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use anyhow::{Context, Result, anyhow, ensure};
use rayon::prelude::*;
use shakmaty::Chess;

use super::annotate::Teacher;
use crate::chess::{Label, Situation};
use crate::formats::Annotation;
use crate::stockfish::{Analysis, Budget, Engine, Launcher};

/// Positions queued for each engine, so that one slow search leaves no other engine idle.
const QUEUE_PER_WORKER: usize = 64;

type Job = (Chess, SyncSender<Result<Analysis>>);

pub struct EnginePool {
    name: String,
    jobs: Option<Sender<Job>>,
    queue: Arc<Mutex<Receiver<Job>>>,
    pending: VecDeque<(Situation, Receiver<Result<Analysis>>)>,
    workers: Vec<JoinHandle<()>>,
}

impl EnginePool {
    /// Starts `count` engines, which each score the best `lines` moves.
    pub fn start(
        mut launcher: Launcher,
        budget: Budget,
        lines: usize,
        count: usize,
    ) -> Result<Self> {
        // The table is cleared for every position, so it is no larger than the search can fill.
        let megabytes = (budget.nodes(lines) / 200_000.0).clamp(1.0, 256.0) as u32;
        let own = [("Hash", megabytes.to_string()), ("MultiPV", lines.to_string())];
        let is_lines = |(name, _): &(String, _)| name.eq_ignore_ascii_case("MultiPV");
        ensure!(!launcher.setup.options.iter().any(is_lines), "--lines sets MultiPV");
        let setup = launcher.setup.described().map(|part| format!(", {part}")).collect::<String>();
        launcher.setup.options.splice(..0, own.map(|(name, value)| (name.to_owned(), value)));
        let too_many = || format!("cannot start {count} engines; try fewer --workers");
        // A few at a time, so that running out of memory is found before all have taken theirs.
        let engines = (0..count).into_par_iter().map(|_| Engine::start(launcher.clone()));
        let engines = engines.collect::<Result<Vec<_>>>();
        let is_many = count > rayon::current_num_threads();
        let engines = if is_many { engines.with_context(too_many) } else { engines }?;
        let name = format!("{}, {budget}, lines {lines}{setup}", engines[0].name());

        let (jobs, queue) = channel::<Job>();
        let queue = Arc::new(Mutex::new(queue));
        let work = |mut engine: Engine| {
            let queue = Arc::clone(&queue);
            let next_job = move || queue.lock().ok()?.recv().ok();
            std::thread::Builder::new().spawn(move || {
                while let Some((position, answer)) = next_job() {
                    // Nobody listens once the job has been stopped.
                    let _ = answer.send(engine.analyse(&position, budget, lines));
                }
            })
        };
        let workers =
            engines.into_iter().map(work).collect::<Result<_, _>>().with_context(too_many)?;
        Ok(Self { name, jobs: Some(jobs), queue, pending: VecDeque::new(), workers })
    }
}

impl Teacher for EnginePool {
    fn name(&self) -> &str {
        &self.name
    }

    fn capacity(&self) -> usize {
        self.workers.len() * QUEUE_PER_WORKER
    }

    fn ask(&mut self, situation: Situation) {
        let (answer, receiver) = sync_channel(1);
        if let Some(jobs) = &self.jobs {
            jobs.send((situation.position.clone(), answer)).expect("the pool holds the queue open");
        }
        self.pending.push_back((situation, receiver));
    }

    fn answer(&mut self) -> Option<Result<Annotation>> {
        let (situation, receiver) = self.pending.pop_front()?;
        let analysis = receiver.recv().unwrap_or_else(|_| Err(anyhow!("a worker stopped")));
        Some(analysis.map(|Analysis { depth, ranked }| Annotation {
            depth: Some(depth),
            ..Label::of_lines(situation, ranked).into()
        }))
    }
}

impl Drop for EnginePool {
    fn drop(&mut self) {
        self.jobs = None;
        if let Ok(queue) = self.queue.lock() {
            queue.try_iter().for_each(drop);
        }
        self.workers.drain(..).for_each(|worker| drop(worker.join()));
    }
}
