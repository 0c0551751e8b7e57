//! A pool of engines that answers in the order in which it was asked.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use anyhow::{Result, anyhow};
use shakmaty::Chess;

use crate::stockfish::{Analysis, Budget, Engine, Launcher};

type Job = (Chess, SyncSender<Result<Analysis>>);

/// `T` is what the caller wants back beside each answer.
pub struct Teachers<T> {
    name: String,
    jobs: Option<Sender<Job>>,
    queue: Arc<Mutex<Receiver<Job>>>,
    pending: VecDeque<(T, Receiver<Result<Analysis>>)>,
    workers: Vec<JoinHandle<()>>,
}

impl<T> Teachers<T> {
    pub fn start(
        program: &std::path::Path,
        budget: Budget,
        lines: usize,
        count: usize,
    ) -> Result<Self> {
        // The table is cleared for every position, so it is no larger than the search can fill.
        let megabytes = (budget.nodes(lines) / 200_000.0).clamp(1.0, 256.0) as u32;
        let options = vec![("Hash", megabytes.to_string()), ("MultiPV", lines.to_string())];
        let launcher = Launcher { program: program.to_owned(), options };
        let engines: Vec<Engine> = std::thread::scope(|scope| {
            let start = || Engine::start(launcher.clone());
            let starting: Vec<_> = (0..count).map(|_| scope.spawn(start)).collect();
            let started =
                starting.into_iter().map(|thread| thread.join().expect("starting cannot panic"));
            started.collect::<Result<_>>()
        })?;
        let name = format!("{}, {budget}, lines {lines}", engines[0].name());

        let (jobs, queue) = channel::<Job>();
        let queue = Arc::new(Mutex::new(queue));
        let work = |mut engine: Engine| {
            let queue = Arc::clone(&queue);
            let next_job = move || queue.lock().ok()?.recv().ok();
            std::thread::spawn(move || {
                while let Some((position, answer)) = next_job() {
                    // Nobody listens once the job has been stopped.
                    let _ = answer.send(engine.analyse(&position, budget, lines));
                }
            })
        };
        let workers = engines.into_iter().map(work).collect();
        Ok(Self { name, jobs: Some(jobs), queue, pending: VecDeque::new(), workers })
    }

    /// The engine and its settings.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn pending(&self) -> usize {
        self.pending.len()
    }

    pub fn ask(&mut self, position: Chess, tag: T) {
        let (answer, receiver) = sync_channel(1);
        if let Some(jobs) = &self.jobs {
            jobs.send((position, answer)).expect("the pool holds the queue open");
        }
        self.pending.push_back((tag, receiver));
    }

    /// Waits for the answer to the oldest question.
    pub fn answer(&mut self) -> Option<(T, Result<Analysis>)> {
        let (tag, receiver) = self.pending.pop_front()?;
        Some((tag, receiver.recv().unwrap_or_else(|_| Err(anyhow!("a worker stopped")))))
    }
}

impl<T> Drop for Teachers<T> {
    fn drop(&mut self) {
        self.jobs = None;
        if let Ok(queue) = self.queue.lock() {
            queue.try_iter().for_each(drop);
        }
        self.workers.drain(..).for_each(|worker| drop(worker.join()));
    }
}
