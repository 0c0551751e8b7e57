//! What one search may ask about positions, and how much. It gives every model both a policy and
//! a value, whichever heads it has.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard};

use shakmaty::Position;

use super::batching::Mailbox;
use super::{Findings, Line, Task, VALUE_OF_A_LOGIT};
use crate::chess::{Ending, Situation};
use crate::engine::{Evaluation, Evaluator, classic};

/// From this half-move clock on, a lead counts for less, down to half at the fiftieth move.
const FADE_FROM: u32 = 20;
const CLASSIC_CAPACITY: usize = 1 << 18;
/// Stands for a mate among values, where moves are ordered by them.
const VALUE_OF_MATE: f32 = 2.0;

/// How the rules end a line of a search, for the side to move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Mated,
    Drawn,
}

pub struct Oracle<'a> {
    pub task: Task<'a>,
    /// Without one, all answers are the classic evaluation's.
    network: Option<&'a Evaluator>,
    pub mailbox: Mailbox,
    account: Mutex<Account>,
}

struct Account {
    budget: usize,
    spent: usize,
    /// The positions paid for. One that another game left in the cache costs as much as any other,
    /// so that a game does not depend on those played beside it.
    seen: HashSet<u64>,
}

impl<'a> Oracle<'a> {
    pub fn new(task: Task<'a>, network: Option<&'a Evaluator>) -> Self {
        let account = Account { budget: usize::MAX, spent: 0, seen: HashSet::new() };
        Self { task, network, mailbox: Mailbox::default(), account: Mutex::new(account) }
    }

    fn account(&self) -> MutexGuard<'_, Account> {
        self.account.lock().expect("nothing panics with the account in hand")
    }

    /// The evaluations that the search may make in all.
    pub fn set_budget(&self, nodes: usize) {
        self.account().budget = nodes;
    }

    /// The evaluations that are left.
    pub fn room(&self) -> usize {
        let account = self.account();
        account.budget.saturating_sub(account.spent)
    }

    /// The most positions that a search may remember.
    pub fn capacity(&self) -> usize {
        self.network.map_or(CLASSIC_CAPACITY, Evaluator::capacity)
    }

    /// Whether a policy costs an evaluation for every move.
    pub fn has_dear_policies(&self) -> bool {
        self.network.is_some_and(|network| !network.has_policy_head)
    }

    pub fn findings(&self, mut lines: Vec<Line>, depth: usize) -> Findings {
        lines.sort_by(|a, b| b.preference.total_cmp(&a.preference));
        Findings { lines, depth, nodes: self.account().spent }
    }

    /// Unless the search is raw, a position that has stood before is a draw: whoever gains by
    /// repeating it once gains by doing so again.
    pub fn outcome(&self, situation: &Situation) -> Option<Outcome> {
        match situation.ending() {
            Some(Ending::Checkmate { .. }) => Some(Outcome::Mated),
            Some(_) => Some(Outcome::Drawn),
            None => (!self.task.options.raw && situation.repetitions > 1).then_some(Outcome::Drawn),
        }
    }

    /// The task's own position. It is evaluated whatever the budget, unless the watcher forbids it.
    pub async fn root(&self) -> Option<Evaluation> {
        let situation = self.task.turn.game.situation();
        let faded = self.fade(&situation);
        let root = self.evaluate(vec![situation]).await;
        self.set_budget(self.task.options.nodes.unwrap_or(usize::MAX));
        root?.pop().map(|root| Evaluation { value: root.value / faded, ..root })
    }

    /// Each situation's value for its mover, or `None` if that would be over the budget.
    pub async fn values(&self, situations: Vec<Situation>) -> Option<Vec<f32>> {
        if self.network.is_some_and(|network| network.knows_values) {
            return Some(
                self.ask_network(situations).await?.iter().map(|each| each.value).collect(),
            );
        }
        self.pay(situations.len())?;
        Some(
            situations
                .iter()
                .map(|each| classic::value(&each.position) * self.fade(each))
                .collect(),
        )
    }

    /// Each situation's policy and value, or `None` if that would be over the budget.
    pub async fn evaluate(&self, situations: Vec<Situation>) -> Option<Vec<Evaluation>> {
        match self.network {
            None => {
                self.pay(situations.len())?;
                Some(situations.iter().map(|each| classic::first_glance(&each.position)).collect())
            }
            Some(network) if network.has_policy_head => self.ask_network(situations).await,
            Some(_) => self.order_by_value(situations).await,
        }
    }

    /// A policy for a network that has none, from the value after each move.
    async fn order_by_value(&self, situations: Vec<Situation>) -> Option<Vec<Evaluation>> {
        let (mut questions, mut known) = (Vec::new(), Vec::new());
        for situation in &situations {
            questions.push(situation.clone());
            for legal in situation.position.legal_moves() {
                let mut next = Situation::from(situation.position.clone());
                next.position.play_unchecked(legal);
                let outcome = self.outcome(&next);
                known.push(
                    outcome.map(
                        |outcome| if outcome == Outcome::Mated { -VALUE_OF_MATE } else { 0.0 },
                    ),
                );
                questions.extend(outcome.is_none().then_some(next));
            }
        }
        let (mut known, mut values) =
            (known.into_iter(), self.values(questions).await?.into_iter());
        let evaluation = |situation: &Situation| {
            let (value, moves) = (values.next()?, situation.position.legal_moves());
            let logit = |_| Some(-known.next()?.or_else(|| values.next())? / VALUE_OF_A_LOGIT);
            Some(Evaluation::of_logits(
                &moves,
                moves.iter().map(logit).collect::<Option<_>>()?,
                value,
            ))
        };
        situations.iter().map(evaluation).collect()
    }

    async fn ask_network(&self, situations: Vec<Situation>) -> Option<Vec<Evaluation>> {
        let network = self.network?;
        let keys: Vec<u64> = situations.iter().map(|situation| network.key(situation)).collect();
        let unseen = {
            let account = self.account();
            keys.iter().filter(|key| !account.seen.contains(key)).count()
        };
        self.pay(unseen)?;
        self.account().seen.extend(keys);
        let fades: Vec<f32> = situations.iter().map(|situation| self.fade(situation)).collect();
        let answers = self.mailbox.ask(situations).await.into_iter().zip(fades);
        Some(
            answers
                .map(|(each, fade)| Evaluation {
                    policy: each.policy.clone(),
                    value: each.value * fade,
                })
                .collect(),
        )
    }

    /// Takes `evaluations` from the budget, unless it or the watcher forbids that.
    fn pay(&self, evaluations: usize) -> Option<()> {
        let is_allowed = evaluations <= self.room()
            && self.task.watcher.is_none_or(|watcher| watcher.allows(evaluations));
        is_allowed.then(|| self.account().spent += evaluations)
    }

    /// Makes the side that is ahead want a capture or a pawn move before the fiftieth move.
    fn fade(&self, situation: &Situation) -> f32 {
        let idle = situation.position.halfmoves().clamp(FADE_FROM, 100) - FADE_FROM;
        if self.task.options.raw { 1.0 } else { 1.0 - 0.5 * idle as f32 / (100 - FADE_FROM) as f32 }
    }
}
