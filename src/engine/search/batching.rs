//! Runs many searches in step, so that their questions reach the network as one batch.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Waker};

use anyhow::Result;
use rayon::prelude::*;

use crate::chess::Situation;
use crate::engine::{Evaluation, Evaluator};

/// Where one search leaves its questions and finds its answers.
#[derive(Default)]
pub struct Mailbox(Mutex<Mail>);

#[derive(Default)]
struct Mail {
    questions: Vec<Situation>,
    answers: Option<Vec<Arc<Evaluation>>>,
}

impl Mailbox {
    fn open(&self) -> MutexGuard<'_, Mail> {
        self.0.lock().expect("nothing panics with the mail in hand")
    }

    pub async fn ask(&self, questions: Vec<Situation>) -> Vec<Arc<Evaluation>> {
        *self.open() = Mail { questions, answers: None };
        poll_fn(|_| self.open().answers.take().map_or(Poll::Pending, Poll::Ready)).await
    }
}

struct Running<'a, F: Future> {
    search: Pin<Box<F>>,
    mailbox: &'a Mailbox,
    result: Option<F::Output>,
}

/// The result of each search, which may await nothing but its own mailbox.
pub fn run_together<'a, F>(
    evaluator: Option<&Evaluator>,
    searches: impl Iterator<Item = (F, &'a Mailbox)>,
) -> Result<Vec<F::Output>>
where
    F: Future<Output: Send> + Send,
{
    let start = |(search, mailbox)| Running { search: Box::pin(search), mailbox, result: None };
    let mut all: Vec<Running<F>> = searches.map(start).collect();
    let mut open: Vec<_> = all.iter_mut().collect();
    loop {
        open.par_iter_mut().for_each(|running| {
            // Every open search is polled in every round, so none needs waking.
            if let Poll::Ready(result) =
                running.search.as_mut().poll(&mut Context::from_waker(Waker::noop()))
            {
                running.result = Some(result);
            }
        });
        open.retain(|running| running.result.is_none());
        if open.is_empty() {
            return Ok(all.into_iter().filter_map(|running| running.result).collect());
        }
        let mut mail: Vec<_> = open.iter().map(|running| running.mailbox.open()).collect();
        let questions: Vec<&Situation> = mail.iter().flat_map(|mail| &mail.questions).collect();
        let evaluator = evaluator.expect("only a search with a network asks questions");
        let mut answers = evaluator.evaluate(&questions)?.into_iter();
        for mail in &mut mail {
            mail.answers = Some(answers.by_ref().take(mail.questions.len()).collect());
        }
    }
}
