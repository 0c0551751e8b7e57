//! The tree of a Monte Carlo search: what it knows of each position, and which move to try next.

use shakmaty::Move;

use crate::chess::Game;
use crate::engine::Evaluation;

/// How much an untried or seldom tried move is favoured for its probability.
const EXPLORATION: f32 = 0.85;
/// How much worse than its position an untried move is taken to be, once the likely ones are tried.
const FIRST_PLAY_REDUCTION: f32 = 0.2;
/// Flattens the policy, which was taught to play a move and not to doubt it.
const POLICY_TEMPERATURE: f32 = 1.6;

/// What the rules have settled about a position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proof {
    Drawn,
    /// Half-moves until mate: odd if the mover gives it.
    MateIn(u32),
}

impl Proof {
    fn value(self) -> f32 {
        match self {
            Self::Drawn => 0.0,
            Self::MateIn(plies) if plies % 2 == 1 => 1.0,
            Self::MateIn(_) => -1.0,
        }
    }
}

#[derive(Default)]
pub struct Node {
    /// The moves and their priors, the likeliest first. Empty until the network has answered.
    pub edges: Vec<(Move, f32)>,
    /// One for each of the first edges: untried moves differ only in their priors.
    pub children: Vec<Node>,
    pub proof: Option<Proof>,
    pub visits: u32,
    /// Visits that await the network. They count as losses, so that a batch spreads out.
    pub in_flight: u32,
    /// The sum of the visits' values, for the mover.
    total: f32,
}

impl Node {
    pub fn expand(&mut self, Evaluation { policy, .. }: Evaluation) {
        self.edges = policy;
        self.edges
            .iter_mut()
            .for_each(|(_, prior)| *prior = prior.powf(POLICY_TEMPERATURE.recip()));
        let total: f32 = self.edges.iter().map(|(_, prior)| prior).sum();
        self.edges.iter_mut().for_each(|(_, prior)| *prior /= total);
    }

    /// For the mover.
    pub fn value(&self) -> f32 {
        self.proof.map_or(self.total / self.visits.max(1) as f32, Proof::value)
    }

    pub fn mate_in(&self) -> Option<u32> {
        if let Some(Proof::MateIn(plies)) = self.proof { Some(plies) } else { None }
    }

    /// The edge to follow, by the PUCT rule. It may be the first that has no child yet.
    pub fn select(&self) -> usize {
        let urge = EXPLORATION * ((self.visits + self.in_flight) as f32).sqrt();
        let (mut best, mut tried) = ((f32::MIN, 0), 0.0);
        for (at, (child, (_, prior))) in self.children.iter().zip(&self.edges).enumerate() {
            tried += prior;
            let visits = (child.visits + child.in_flight) as f32;
            let value =
                (-child.value() * child.visits as f32 - child.in_flight as f32) / visits.max(1.0);
            let merit = value + urge * prior / (1.0 + visits);
            if merit > best.0 && child.mate_in().is_none_or(|plies| plies % 2 == 0) {
                best = (merit, at);
            }
        }
        let untried = self.edges.get(self.children.len());
        let merit = untried
            .map(|(_, prior)| self.value() - FIRST_PLAY_REDUCTION * tried.sqrt() + urge * prior);
        if merit > Some(best.0) { self.children.len() } else { best.1 }
    }

    /// Ends a visit along `path`. `settle` completes the leaf and gives its value, or `None` to call
    /// the visit off. Returns the value for this node's mover.
    pub fn finish_visit(
        &mut self,
        path: &[usize],
        settle: impl FnOnce(&mut Self) -> Option<f32>,
    ) -> Option<f32> {
        self.in_flight -= 1;
        let value = match path {
            [] => settle(self)?,
            [edge, rest @ ..] => {
                let value = self.children[*edge].finish_visit(rest, settle);
                self.prove(*edge);
                -value?
            }
        };
        (self.visits, self.total) = (self.visits + 1, self.total + value);
        Some(value)
    }

    /// One move that mates proves a win, and a loss takes all of them.
    fn prove(&mut self, changed: usize) {
        if self.children[changed].mate_in().is_none() {
            return;
        }
        let mates = || self.children.iter().filter_map(Self::mate_in);
        let win = mates().filter(|plies| plies % 2 == 0).min();
        let loss = mates().max().filter(|_| mates().count() == self.edges.len());
        self.proof = win.or(loss).map(|plies| Proof::MateIn(plies + 1));
    }

    /// Orders a node's children, the best for its mover highest.
    pub fn rank(&self) -> (i64, u32, i32) {
        let haste =
            self.mate_in().map_or(0, |plies| -self.value() as i64 * i64::from(u32::MAX - plies));
        (haste, self.visits, (-self.value() * 1e6) as i32)
    }

    pub fn size(&self) -> usize {
        1 + self.children.iter().map(Self::size).sum::<usize>()
    }
}

/// What a search leaves for the next move of its game.
#[derive(Default)]
pub struct Tree {
    root: Node,
    /// The length and the id of the game at the root.
    place: Option<(usize, u64)>,
}

impl Tree {
    pub fn keep(&mut self, root: Node, game: &Game) {
        *self = Self { root, place: Some((game.moves().len(), game.id())) };
    }

    /// The part of the tree that `game` has reached, if it went on from the root.
    pub fn take(&mut self, game: &Game) -> Option<Node> {
        let Self { mut root, place } = std::mem::take(self);
        let (plies, id) = place?;
        for played in game.moves().get(plies..).filter(|_| game.id_at(plies) == id)? {
            let edge =
                root.edges[..root.children.len()].iter().position(|(legal, _)| legal == played)?;
            root = root.children.swap_remove(edge);
        }
        Some(root).filter(|root| !root.edges.is_empty())
    }
}
