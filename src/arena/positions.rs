//! Measuring a player on single positions: against labels, graded moves, or a test suite's points.

use std::collections::BTreeMap;
use std::ops::ControlFlow::{self, Break, Continue};
use std::path::Path;

use anyhow::{Result, ensure};
use serde::Serialize;
use shakmaty::{Chess, Move, Position, Role};

use super::means::Means;
use crate::chess::{Game, Label, MoveClass, Phase, has_legal_move};
use crate::data::Dataset;
use crate::engine::{Answer, Player, Turn};
use crate::formats::{Annotation, Grades, Hints, Inputs, Item, Tally};
use crate::model::Figures;
use crate::support::interrupt;
use crate::support::progress::Progress;
use crate::support::random::{hash, shuffled};

const MOST_AT_ONCE: usize = 256;

pub struct Options {
    pub limit: Option<u64>,
    /// Of shards, the training side too. A folder with nothing held out is always taken whole.
    pub all: bool,
    pub seed: u64,
    pub hints: Hints,
}

/// What a player did in some positions. A figure that the positions cannot give is absent.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    pub positions: u64,
    /// How often its move was the best, or as good.
    pub top1: Option<f64>,
    /// The mean win probability that its move gave away, from 0 to 1.
    pub regret: Option<f64>,
    pub classes: BTreeMap<MoveClass, u64>,
    /// Positions whose best move takes a piece that cannot be taken back, and the share of them in
    /// which the player took nothing on that square.
    pub free_captures: u64,
    pub free_captures_missed: Option<f64>,
    /// A test suite's points, and the most that it gives.
    pub points: Option<f64>,
    pub most_points: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub player: String,
    /// They are the held-out side of a folder of shards.
    pub held_out: bool,
    #[serde(flatten)]
    pub total: Summary,
    /// A network's losses, where there are labels. They compare between any two models.
    #[serde(flatten)]
    pub losses: Figures,
    /// How far the 95% interval of each mean reaches to either side.
    pub margins: Figures,
    /// It was stopped before the end of the positions.
    pub partial: bool,
    pub by_phase: BTreeMap<Phase, Summary>,
    pub skipped: BTreeMap<&'static str, u64>,
    pub left_out: BTreeMap<&'static str, u64>,
}

/// A position, and what is known of its moves.
struct Question {
    position: Chess,
    label: Option<Label>,
    grades: Grades,
}

impl From<Annotation> for Question {
    fn from(Annotation { label, grades, .. }: Annotation) -> Self {
        Self { position: label.situation.position.clone(), label: Some(label), grades }
    }
}

/// How one answer did.
struct Mark {
    is_best: Option<bool>,
    /// Known only where every legal move has a grade.
    regret: Option<f32>,
    misses_free_capture: Option<bool>,
    points: Option<[f32; 2]>,
}

impl Question {
    fn mark(&self, chosen: Move) -> Mark {
        let lines = self.label.iter().flat_map(|label| &label.ranked);
        let graded = match &self.grades {
            Grades::None => {
                &lines.map(|&(legal, score)| (legal, score.win_probability())).collect()
            }
            Grades::Chances(moves) | Grades::Points(moves) => moves,
            Grades::Avoid(moves) => {
                let is_right = !moves.contains(&chosen);
                let points =
                    Some([f32::from(is_right), 1.0].map(|share| share * Grades::FULL_POINTS));
                return Mark {
                    is_best: Some(is_right),
                    regret: None,
                    misses_free_capture: None,
                    points,
                };
            }
        };
        let top = graded.iter().rev().max_by(|a, b| a.1.total_cmp(&b.1));
        let own = graded.iter().find(|(legal, _)| *legal == chosen).map(|&(_, grade)| grade);
        let (best, is_best) = match (&self.label, &self.grades) {
            (Some(label), Grades::None) => (label.best, label.best.map(|best| best == chosen)),
            _ => (top.map(|top| top.0), top.map(|top| own == Some(top.1))),
        };
        let is_points = matches!(self.grades, Grades::Points(_));
        let is_whole = !is_points && graded.len() == self.position.legal_moves().len();
        Mark {
            is_best,
            regret: top.zip(own).filter(|_| is_whole).map(|(top, own)| top.1 - own),
            misses_free_capture: best
                .filter(|&best| self.is_free_capture(best))
                .map(|best| best.to() != chosen.to()),
            points: top.filter(|_| is_points).map(|top| [own.unwrap_or(0.0), top.1]),
        }
    }

    fn is_free_capture(&self, legal: Move) -> bool {
        let mut next = self.position.clone();
        next.play_unchecked(legal);
        legal.capture().is_some_and(|taken| taken != Role::Pawn)
            && next.legal_moves().iter().all(|reply| reply.to() != legal.to())
    }
}

/// Marks, added up.
#[derive(Default)]
struct Scorecard {
    summary: Summary,
    means: Means,
}

impl Scorecard {
    fn add(&mut self, mark: &Mark) {
        let summary = &mut self.summary;
        summary.positions += 1;
        summary.free_captures += u64::from(mark.misses_free_capture.is_some());
        if let Some(regret) = mark.regret {
            *summary.classes.entry(MoveClass::of(regret)).or_default() += 1;
        }
        for (sum, points) in [&mut summary.points, &mut summary.most_points]
            .into_iter()
            .zip(mark.points.into_iter().flatten())
        {
            *sum.get_or_insert(0.0) += f64::from(points);
        }
        let figures =
            [mark.is_best.map(f32::from), mark.regret, mark.misses_free_capture.map(f32::from)];
        for (name, figure) in ["top1", "regret", "missed"].into_iter().zip(figures) {
            self.means.add(name, figure);
        }
    }

    /// Regret and classes from the few positions whose every move a label lists would mislead.
    fn summary(&self, is_graded: bool) -> Summary {
        let means = self.means.means();
        let [top1, regret, free_captures_missed] =
            ["top1", "regret", "missed"].map(|name| means.get(name).copied());
        let classes = if is_graded { self.summary.classes.clone() } else { BTreeMap::new() };
        Summary {
            top1,
            regret: regret.filter(|_| is_graded),
            classes,
            free_captures_missed,
            ..self.summary
        }
    }
}

struct Exam<'a> {
    player: &'a mut dyn Player,
    options: Options,
    waiting: Vec<Question>,
    total: Scorecard,
    by_phase: BTreeMap<Phase, Scorecard>,
    losses: Means,
    progress: Progress,
}

impl Exam<'_> {
    fn take(&mut self, question: Question, share: Option<f64>) -> Result<ControlFlow<()>> {
        self.waiting.push(question);
        let taken = self.total.summary.positions + self.waiting.len() as u64;
        if self.waiting.len() == self.player.capacity().min(MOST_AT_ONCE) {
            self.answer_waiting()?;
            let of_limit = self.options.limit.map(|limit| taken as f64 / limit as f64);
            self.progress.update(
                taken,
                share.into_iter().chain(of_limit).reduce(f64::max),
                String::new,
            );
        }
        Ok(if self.options.limit == Some(taken) || interrupt::requested() {
            Break(())
        } else {
            Continue(())
        })
    }

    fn answer_waiting(&mut self) -> Result<()> {
        let questions = std::mem::take(&mut self.waiting);
        let games: Vec<Game> =
            questions.iter().map(|each| Game::new(each.position.clone())).collect();
        let numbered = games.iter().zip(self.total.summary.positions..);
        let turns: Vec<Turn> = numbered
            .map(|(game, number)| Turn { game, id: hash([self.options.seed, number]) })
            .collect();
        for ((question, turn), answer) in
            questions.iter().zip(&turns).zip(self.player.choose(&turns)?)
        {
            let mark = question.mark(match answer {
                Answer::Move(chosen) => chosen,
                Answer::Illegal => turn.random_move(),
                Answer::Failed(error) => return Err(error),
            });
            self.total.add(&mark);
            self.by_phase.entry(Phase::of(&question.position)).or_default().add(&mark);
            self.player.forget(turn.id);
        }
        let Some(network) = self.player.network() else { return Ok(()) };
        let labels =
            Vec::from_iter(questions.iter().filter_map(|question| question.label.as_ref()));
        let evaluations =
            network.evaluate(&Vec::from_iter(labels.iter().map(|label| &label.situation)))?;
        for (label, evaluation) in labels.into_iter().zip(evaluations) {
            let [policy, value] = network.errors(&evaluation, label);
            let squared = value.map(|error| error * error);
            self.losses.add("policy_loss", policy);
            self.losses.add("value_error", value);
            self.losses.add("value_loss", squared);
            self.losses.add("loss", policy.into_iter().chain(squared).reduce(|a, b| a + b));
        }
        Ok(())
    }
}

/// `path` is a folder of shards, or a file.
pub fn measure(player: &mut dyn Player, path: &Path, options: Options) -> Result<Report> {
    let mut exam = Exam {
        player,
        options,
        waiting: Vec::new(),
        total: Scorecard::default(),
        by_phase: BTreeMap::new(),
        losses: Means::default(),
        progress: Progress::new("eval", "positions"),
    };
    let (mut tally, mut held_out) = (Tally::default(), false);
    ensure!(path.is_dir() || !exam.options.all, "--all is for a folder of shards");
    if path.is_dir() {
        let dataset = Dataset::open(path)?;
        held_out = !exam.options.all && !dataset.validation.is_empty();
        let split = if held_out { dataset.validation } else { dataset.whole() };
        let len = split.len() as u64;
        for at in 0..len {
            let label = split.label(shuffled(at, len, 0) as usize)?;
            if exam.take(Annotation::from(label).into(), Some(at as f64 / len as f64))?.is_break() {
                break;
            }
        }
    } else {
        let inputs = Inputs::new(&[path])?.with_hints(exam.options.hints.clone());
        let _ = inputs.read(&mut tally, |item, tally| match item {
            Item::Label(read) => exam.take(read.into(), inputs.share_read()),
            Item::Position(position, grades)
                if grades != Grades::None && has_legal_move(&position) =>
            {
                exam.take(Question { position, label: None, grades }, inputs.share_read())
            }
            _ => {
                tally.skip("no graded move (annotate or tokenize it first)");
                Ok(Continue(()))
            }
        })?;
    }
    exam.answer_waiting()?;
    let Summary { positions, classes, .. } = &exam.total.summary;
    if *positions == 0 {
        return Err(tally.nothing_found("position"));
    }
    let is_graded = classes.values().sum::<u64>() * 10 >= positions * 9;
    let mut margins = exam.total.means.margins();
    margins.retain(|name, _| name == "top1" || (name == "regret" && is_graded));
    margins.extend(exam.losses.margins());
    Ok(Report {
        player: exam.player.name(),
        held_out,
        total: exam.total.summary(is_graded),
        losses: exam.losses.means(),
        margins,
        partial: interrupt::requested(),
        by_phase: exam
            .by_phase
            .iter()
            .map(|(&phase, card)| (phase, card.summary(is_graded)))
            .collect(),
        skipped: tally.skipped,
        left_out: tally.left_out,
    })
}
