//! Learning from the model's own games, in rounds: play, then learn, and now and then a match.

mod advantage;
mod config;
mod league;
mod objective;
mod rollout;

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rand::seq::SliceRandom;

pub use self::config::{Mode, RlConfig};
use self::league::{League, START};
use self::objective::Objective;
use self::rollout::{Decision, Openings};
use super::run::Run;
use super::run_folder::{PROMOTED, RunFolder, State};
use super::schedule::{self, Stage};
use super::step::{Slicing, step};
use super::{Cluster, Config, Options, Report};
use crate::chess::Label;
use crate::data::annotate::Teacher;
use crate::data::{EnginePool, Loader};
use crate::engine::{NeuralPlayer, Search, SearchOptions};
use crate::model::{Batch, Checkpoint, Model, Totals};
use crate::ops::{Compute, Graph, Outputs, Store};
use crate::stockfish::{Budget, Launcher, locate};
use crate::support::interrupt;
use crate::support::progress::{Progress, count, note};
use crate::support::random::{generator, hash};

/// The moves that Stockfish scores.
const LINES: usize = 5;

pub fn train(options: Options, compute: &Compute, stockfish: Option<&Path>) -> Result<Report> {
    let Options { config, folder, start, resume, .. } = options;
    ensure!(config.rl.is_some(), "the config has no [rl] table; try --config rl");
    ensure!(
        config.train.epochs.is_none(),
        "self-play has no epochs; set train.steps or train.minutes"
    );
    let rl = config.rl.clone().unwrap_or_default();
    let openings = Openings::new(&rl)?;
    let sources = &config.data.train;
    let loader =
        (!sources.is_empty()).then(|| Loader::open(sources, config.train.seed)).transpose()?;
    let teachers = || {
        EnginePool::start(
            Launcher::of(locate(stockfish)?),
            Budget::Depth(rl.depth),
            LINES,
            rayon::current_num_threads(),
        )
    };
    let teachers = (rl.mode == Mode::Stockfish).then(teachers).transpose()?;

    let opened = RunFolder::open(&folder, resume)?;
    let is_resumed = opened.1.as_ref().is_some_and(|saved| saved.state.rounds.is_some());
    ensure!(
        is_resumed || opened.1.is_none(),
        "the run was started with train-sl; to go on from its weights, start a new run with --model"
    );
    let own_start = opened.0.checkpoint(START);
    let start = if is_resumed {
        Checkpoint::from_folder(&own_start)?
    } else {
        let start = start.context("self-play needs a model to start from")?;
        // The start may be this very folder's `start`, but no other model there is overwritten.
        let there = Checkpoint::from_folder(&own_start).ok();
        ensure!(
            there.is_none_or(|there| there.fingerprint() == start.fingerprint()),
            "a new run would overwrite {}; choose another folder with -o",
            own_start.display()
        );
        start
    };
    let model = config.model.build()?;
    ensure!(
        model.heads() == (true, true),
        "train-rl needs a model with both a policy and a value head"
    );
    let fingerprint = loader.as_ref().map_or(config.train.seed, Loader::fingerprint);
    let mut fresh = State::new(&config, fingerprint, start.has_untrained_value);
    // The last count is of the positions from self-play.
    fresh.drawn.push(0);
    fresh.rounds = Some(0);
    let mut run =
        Run::open(opened, &config, (fresh, || start.weights.clone()), (compute, model.layout()))?;
    if !is_resumed {
        start.save(&own_start)?;
        start.save(&League::seat(&run))?;
        run.begin(&config, [("elo".into(), 0.0), (PROMOTED.into(), 1.0)].into())?;
    }

    let league = League { compute, pool_size: rl.pool_size };
    let anchor = league.stored(&run, START, SearchOptions::default())?;
    let slicing =
        Slicing::new(&config.train, run.backend.slice_len(model.slice_len()), Cluster::ALONE);
    let totals = Totals::default();
    let (model, config, rl) = (&*model, &config, &rl);
    let mut school = School {
        config,
        rl,
        model,
        openings,
        league,
        anchor,
        loader,
        teachers,
        slicing,
        totals,
        run,
    };
    school.train().map_err(|error| school.run.explain(error, config))?;
    Ok(school.run.report(config, compute))
}

struct School<'a> {
    config: &'a Config,
    rl: &'a RlConfig,
    model: &'a dyn Model,
    openings: Openings,
    league: League<'a>,
    anchor: NeuralPlayer,
    loader: Option<Loader>,
    teachers: Option<EnginePool>,
    slicing: Slicing,
    /// Since the last checkpoint.
    totals: Totals,
    run: Run,
}

impl School<'_> {
    /// All that a round does follows from the state, which is saved between rounds alone.
    fn train(&mut self) -> Result<()> {
        let every = self.config.train.checkpoint_interval(None);
        let mut progress = Progress::new("train", "positions")
            .resumed_at(self.run.state.positions(), self.share(0.0));
        while !interrupt::requested() {
            let (step, is_over) = (self.run.state.step, self.share(0.0) >= 1.0);
            let judged = self.run.state.history.last().map_or(0, |record| record.step);
            if step / every > judged / every || (is_over && step > judged) {
                self.checkpoint()?;
            } else if is_over {
                return Ok(());
            } else {
                self.round()?;
                let length = self.totals.means().get("game_length").copied().unwrap_or_default();
                progress.update(self.run.state.positions(), Some(self.share(0.0)), || {
                    format!("games of {length:.0} half-moves")
                });
            }
        }
        self.run.save(self.config)
    }

    /// How much of the run is over, so many steps from now.
    fn share(&self, steps: f64) -> f64 {
        self.config.train.share(self.run.state.step as f64 + steps, self.run.state.seconds, 0)
    }

    /// The learning rate, so many steps from now.
    fn rate(&self, steps: f64) -> f64 {
        let stage = Stage { step: self.run.state.step + 1, share: self.share(steps) };
        schedule::rate(&self.config.train, stage, std::iter::empty())
    }

    fn learner(&self) -> Result<Checkpoint> {
        let (config, weights) = (self.config.model.clone(), self.run.backend.read(Store::Weights)?);
        Ok(Checkpoint { config, weights, has_untrained_value: false, imitates: false })
    }

    fn checkpoint(&mut self) -> Result<()> {
        let (run, learner) = (&self.run, self.learner()?);
        let games = (self.rl.match_games, hash([self.config.train.seed, run.state.step, 1]));
        let verdict = self.league.judge(run, learner.clone(), &self.openings, games)?;
        if interrupt::requested() {
            return Ok(());
        }
        let fate = if verdict[PROMOTED] == 1.0 { "the new best" } else { "not promoted" };
        let (elo, score) = (verdict["elo"], 100.0 * verdict["score_against_the_best"]);
        note(format_args!(
            "step {}: {elo:+.0} Elo over the start, {score:.1}% against the best: {fate}",
            count(run.state.step)
        ));
        learner.save(&League::seat(run))?;
        let (rate, train) = (self.rate(-0.5), std::mem::take(&mut self.totals).means());
        self.run.tick();
        self.run.record(rate, train, verdict);
        self.run.save(self.config)?;
        self.league.prune(&self.run)
    }

    fn round(&mut self) -> Result<()> {
        let number = self.run.state.rounds.unwrap_or(0);
        let (seed, objective) =
            (hash([self.config.train.seed, number]), Objective::new(self.rl, number));
        let searching =
            SearchOptions { nodes: Some(self.rl.nodes), ..SearchOptions::of(Search::Mcts) };
        let started = Instant::now();
        let learner = self.league.player(self.learner()?, searching)?;
        let rival = self.league.rival(&self.run, seed, searching)?;
        let mut decisions =
            rollout::play([&learner, &rival], (self.rl, &self.openings), seed, &mut self.totals)?;
        let speed = decisions.len() as f32 / started.elapsed().as_secs_f32();
        self.totals.add("self_play_positions_per_second", speed, 1);
        let mut rng = generator([seed]);
        decisions.shuffle(&mut rng);
        let mut labels = self.label(&decisions)?;
        if interrupt::requested() {
            return Ok(());
        }
        if objective.anchor > 0.0 && self.teachers.is_none() {
            let situations: Vec<_> = decisions.iter().map(|decision| &decision.situation).collect();
            let evaluations = self.anchor.evaluator().compute(&situations)?;
            decisions
                .iter_mut()
                .zip(evaluations)
                .for_each(|(each, found)| each.anchor = found.policy);
        }

        let mut order = Vec::from_iter(&decisions);
        for _ in 0..self.rl.epochs {
            let goes_on = if self.teachers.is_some() {
                labels.shuffle(&mut rng);
                self.learn_labels(&labels)?
            } else {
                order.shuffle(&mut rng);
                self.learn_decisions(&order, objective)?
            };
            if !goes_on {
                break;
            }
        }
        self.run.state.rounds = Some(number + 1);
        self.run.state.has_untrained_value &= self.rl.value_weight == 0.0;
        self.run.tick();
        Ok(())
    }

    /// Stockfish's labels for the first share of the decisions, in its mode.
    fn label(&mut self, decisions: &[Decision]) -> Result<Vec<Label>> {
        let Some(teachers) = &mut self.teachers else { return Ok(Vec::new()) };
        for Decision { situation, .. } in
            &decisions[..(decisions.len() as f64 * self.rl.sample).ceil() as usize]
        {
            teachers.ask(situation.clone());
        }
        let answers =
            std::iter::from_fn(|| teachers.answer()).take_while(|_| !interrupt::requested());
        answers.map(|answer| Ok(answer?.label)).collect()
    }

    /// Batches as near to the wanted size as even ones can be.
    fn batches<'a, T>(&self, items: &'a [T]) -> std::slice::Chunks<'a, T> {
        let batches = (items.len() as f64 / self.config.train.batch_size as f64).round().max(1.0);
        items.chunks(items.len().div_ceil(batches as usize).max(1))
    }

    /// One pass. Returns whether another may follow.
    fn learn_decisions(&mut self, decisions: &[&Decision], objective: Objective) -> Result<bool> {
        for batch in self.batches(decisions) {
            let (graphs, heads) = objective.record(self.model, batch, self.slicing.len);
            let outputs = self.step(graphs, batch.len())?;
            let divergence =
                f64::from(objective.measure(batch, &heads, &outputs, &mut self.totals));
            if self.share(0.0) >= 1.0 || (self.rl.target_kl > 0.0 && divergence > self.rl.target_kl)
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn learn_labels(&mut self, labels: &[Label]) -> Result<bool> {
        for labels in self.batches(labels) {
            let mut batch = self.supervised(labels.to_vec(), 0);
            let outputs = self.step(std::mem::take(&mut batch.graphs), labels.len())?;
            batch.measure(self.model, &outputs, &mut self.totals);
            if self.share(0.0) >= 1.0 {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Batch norm keeps its running moments, so the models that have it get no dropout either.
    fn supervised(&self, labels: Vec<Label>, stream: u64) -> Batch {
        let train = &self.config.train;
        let seed = hash([train.seed, self.run.state.step, stream]);
        let seed = (!self.model.layout().has_statistics()).then_some(seed);
        Batch::new(self.model, labels, self.slicing.len, train.label_smoothing as f32, seed)
    }

    /// A step on graphs of so many `positions`, and on the replayed labels that go with them.
    fn step(&mut self, mut graphs: Vec<Graph>, positions: usize) -> Result<Vec<Outputs>> {
        let (own, sources) = (graphs.len(), self.run.state.drawn.len() - 1);
        if let Some(loader) = &self.loader {
            let wanted = (positions as f64 * self.rl.replay).ceil() as usize;
            let picks = loader.pick(&mut self.run.state.drawn[..sources], wanted).into_iter();
            let labels = picks.map(|pick| loader.label(pick, self.model.learns_from_mirrors()));
            graphs.extend(self.supervised(labels.collect::<Result<_>>()?, 1).graphs);
            graphs[own..].iter_mut().for_each(|graph| graph.weigh(self.rl.replay as f32));
        }
        let stage = (self.run.state.step + 1, self.rate(0.5));
        let (mut outputs, norm) =
            step(&mut *self.run.backend, &graphs, self.slicing, &self.config.train, stage)?;
        self.totals.add("gradient_norm", norm, 1);
        self.run.state.step += 1;
        self.run.state.drawn[sources] += positions as u64;
        self.run.tick();
        outputs.truncate(own);
        Ok(outputs)
    }
}
