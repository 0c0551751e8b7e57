//! Monte Carlo tree search by the PUCT rule, in batches, with mates proven and the tree reused.

use shakmaty::Move;

use super::oracle::{Oracle, Outcome};
use super::tree::{Node, Proof, Tree};
use super::{Findings, Line, gives_mate, mating_move};
use crate::chess::{Game, Situation};
use crate::engine::Evaluation;

pub const NODES: usize = 400;
/// A batch is this share of the visits so far, since its positions are chosen blind to each other.
const VISITS_PER_LEAF: u32 = 12;
const LARGEST_BATCH: u32 = 32;
/// Ends a search whose visits keep reaching draws, which cost no evaluation.
const VISITS_PER_NODE: usize = 4;
/// What a factor of `e` in visits is worth. In a short search, visits lag behind what is known.
const VALUE_OF_VISITS: f32 = 0.2;
/// Far beyond any line that matters, and short enough for the stack.
const MOST_PLIES: usize = 200;

enum Reached {
    /// A new position, for the network.
    Leaf(Situation),
    Proven,
    /// A leaf that is already in this batch.
    Taken,
}

pub async fn search(
    oracle: &Oracle<'_>,
    evaluation: &Evaluation,
    tree: &mut Tree,
) -> Option<Findings> {
    let (task, capacity) = (oracle.task, oracle.capacity());
    let of_depth = task.options.depth.map(|depth| 1usize << depth.min(40));
    let most_nodes = task.options.nodes.into_iter().chain(of_depth).min().unwrap_or(NODES);
    oracle.set_budget(most_nodes);
    let mut game = task.turn.game.clone();
    let is_whole = task.only.is_empty() && task.options.top_k.is_none();
    let reused = tree.take(&game).filter(|_| is_whole);
    let mut root = reused.unwrap_or_else(|| new_root(&game, evaluation, task.options.top_k));
    let (mut size, mut visits, mut depth) = (root.size(), 0, 0);
    let lines = task.lines.min(root.edges.len());
    loop {
        let left = oracle.room().min(most_nodes.saturating_mul(VISITS_PER_NODE) - visits);
        let is_solved = root.proof.is_some() && root.children.len() >= lines;
        if left == 0 || size >= capacity || is_solved {
            break;
        }
        let wanted = if oracle.has_dear_policies() {
            1
        } else {
            (root.visits / VISITS_PER_LEAF).clamp(1, LARGEST_BATCH)
        };
        let wanted = left.min(wanted as usize);
        let Some(added) = visit(oracle, &mut root, &mut game, wanted, lines).await else { break };
        (size, visits) = (size + added, visits + wanted);
        if let Some(watcher) = task.watcher.filter(|_| root.visits.ilog2() > depth) {
            depth = root.visits.ilog2();
            watcher.observe(&findings(oracle, &root, &mut game));
        }
    }
    let found = root
        .children
        .iter()
        .any(|child| child.visits > 0)
        .then(|| findings(oracle, &root, &mut game));
    if is_whole {
        tree.keep(root, &game);
    }
    found
}

fn new_root(game: &Game, evaluation: &Evaluation, top_k: Option<usize>) -> Node {
    let (mut root, mut evaluation) = (Node::default(), evaluation.clone());
    root.in_flight = 1;
    evaluation.policy.sort_by_cached_key(|&(legal, _)| !gives_mate(game.position(), legal));
    evaluation.policy.truncate(top_k.unwrap_or(usize::MAX));
    root.finish_visit(&[], |root| Some(settle(root, evaluation)));
    root
}

fn settle(leaf: &mut Node, evaluation: Evaluation) -> f32 {
    let value = evaluation.value;
    leaf.expand(evaluation);
    value
}

/// Makes up to `wanted` visits with one batch, and returns how many nodes that added. The first
/// `lines` moves are each tried before any is tried again.
async fn visit(
    oracle: &Oracle<'_>,
    root: &mut Node,
    game: &mut Game,
    wanted: usize,
    lines: usize,
) -> Option<usize> {
    let (mut paths, mut questions) = (Vec::new(), Vec::new());
    for _ in 0..wanted {
        let (path, reached) = descend(oracle, root, game, lines);
        match reached {
            Reached::Leaf(situation) => {
                paths.push(path);
                questions.push(situation);
            }
            Reached::Proven => _ = root.finish_visit(&path, |leaf| Some(leaf.value())),
            Reached::Taken => {
                root.finish_visit(&path, |_| None);
                break;
            }
        }
        if root.proof.is_some() {
            break;
        }
    }
    let answers = oracle.evaluate(questions).await;
    let is_answered = answers.is_some();
    let mut answers = answers.into_iter().flatten();
    for path in &paths {
        root.finish_visit(path, |leaf| answers.next().map(|evaluation| settle(leaf, evaluation)));
    }
    is_answered.then_some(paths.len())
}

/// Follows the most promising moves to a leaf, marking each node on the way as in flight.
fn descend(
    oracle: &Oracle,
    root: &mut Node,
    game: &mut Game,
    lines: usize,
) -> (Vec<usize>, Reached) {
    let (mut node, mut path) = (root, Vec::new());
    loop {
        node.in_flight += 1;
        if node.edges.is_empty() || (node.proof.is_some() && !path.is_empty()) {
            break;
        }
        let is_owed = path.is_empty() && node.children.len() < lines;
        let edge = if is_owed { node.children.len() } else { node.select() };
        if edge == node.children.len() {
            node.children.push(Node::default());
        }
        game.play(node.edges[edge].0);
        path.push(edge);
        node = &mut node.children[edge];
    }
    let reached = match node {
        Node { proof: Some(_), .. } => Reached::Proven,
        Node { in_flight: 2.., .. } => Reached::Taken,
        _ => {
            let situation = game.situation();
            node.proof = match oracle.outcome(&situation) {
                Some(Outcome::Mated) => Some(Proof::MateIn(0)),
                Some(Outcome::Drawn) => Some(Proof::Drawn),
                None if path.len() >= MOST_PLIES => Some(Proof::Drawn),
                None => mating_move(game.position()).map(|_| Proof::MateIn(1)),
            };
            if node.proof.is_some() { Reached::Proven } else { Reached::Leaf(situation) }
        }
    };
    path.iter().for_each(|_| _ = game.undo());
    (path, reached)
}

/// A move is preferred for its visits and for its value.
fn findings(oracle: &Oracle, root: &Node, game: &mut Game) -> Findings {
    let mut lines = Vec::new();
    for (edge, &(legal, prior)) in root.edges.iter().enumerate() {
        lines.push(match root.children.get(edge).filter(|child| child.visits > 0) {
            Some(child) if let Some(plies) = child.mate_in() => {
                Line::to_mate(expected_line(legal, child, game), plies + 1)
            }
            Some(child) => {
                let preference = (child.visits as f32).ln() - child.value() / VALUE_OF_VISITS;
                Line::new(expected_line(legal, child, game), -child.value(), preference)
            }
            // An untried move is better than being mated, and no more.
            None => Line::new(vec![legal], root.value(), prior.ln() - 100.0),
        });
    }
    oracle.findings(lines, root.visits.ilog2().max(1) as usize)
}

fn expected_line(first: Move, mut node: &Node, game: &mut Game) -> Vec<Move> {
    let mut line = vec![first];
    while let Some((child, edge)) =
        node.children.iter().zip(&node.edges).max_by_key(|(child, _)| child.rank())
    {
        line.push(edge.0);
        node = child;
    }
    if node.mate_in() == Some(1) {
        line.iter().for_each(|&legal| game.play(legal));
        let last = mating_move(game.position());
        line.iter().for_each(|_| _ = game.undo());
        line.extend(last);
    }
    line
}
