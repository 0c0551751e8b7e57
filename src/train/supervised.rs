//! Supervised learning from shards.

use anyhow::{Result, ensure};

use super::course::{Course, NextBatch, check_data, is_mostly_played};
use super::run::{Average, Run};
use super::run_folder::{RunFolder, State};
use super::schedule::{self, Stage};
use super::step::{Diverged, Slicing, step};
use super::{Cluster, Options, Report};
use crate::chess::Label;
use crate::data::Loader;
use crate::model::{BEST, Checkpoint, Figures, Loss, Totals};
use crate::ops::{Backend, Compute, Store, Weights};
use crate::support::interrupt;
use crate::support::progress::{Progress, count, note, warn};

/// A loss so many times the run's first has exploded. Below the floor, it may be a hard batch.
const EXPLOSION: f64 = 3.0;
const EXPLOSION_FLOOR: f64 = 6.0;
/// The relative change in a loss that rounding cannot explain.
const ROUNDING: f64 = 1e-4;

/// Returns the report, in the process that leads.
pub fn train(options: Options, compute: &Compute, cluster: Cluster) -> Result<Option<Report>> {
    let Options { config, .. } = &options;
    ensure!(config.rl.is_none(), "the config has an [rl] table, which is for train-rl");
    ensure!(!config.data.train.is_empty(), "no data: name a folder of shards with --data");
    ensure!(config.train.batch_size >= cluster.size, "train.batch_size is less than one a process");
    let Options { config, folder, resume, start, needs_validation } = options;
    let model = config.model.build()?;
    let loader = Loader::open(&config.data.train, config.train.seed)?;
    check_data(&*model, &loader)?;
    let has_untrained_value =
        start.as_ref().map_or(model.heads() == (true, true), |start| start.has_untrained_value);
    let mut fresh = State::new(&config, loader.fingerprint(), has_untrained_value);
    let imitates =
        config.train.imitates.unwrap_or(config.train.start.is_some() && is_mostly_played(&loader)?);
    fresh.imitates = imitates;
    let (layout, seed) = (&model.layout().clone(), config.train.seed);
    let first = || start.map_or_else(|| layout.initial_weights(seed), |start| start.weights);
    let course = |backend: &dyn Backend| {
        let slicing = Slicing::new(&config.train, backend.slice_len(model.slice_len()), cluster);
        Course { config: config.clone(), model, loader, slicing, cluster }
    };
    if !cluster.is_leader() {
        let mut backend = compute.load(layout, first())?;
        return follow(&course(&*backend), &mut *backend, &fresh).map(|()| None);
    }

    let opened = RunFolder::open(&folder, resume)?;
    let mut run = Run::open(opened, &config, (fresh, first), (compute, layout))?;
    let course = course(&*run.backend);
    let validation = describe_data(&course, needs_validation)?;
    run.state.imitates = imitates;
    if run.state.best_step().is_some() {
        validate_best_again(&course, &mut run, &validation)?;
    } else if config.train.start.is_some() && run.state.step == 0 && !validation.is_empty() {
        let figures = course.measure(&*run.backend, &validation)?;
        note(format_args!("start: validation {}", summary(&figures)));
        run.begin(&config, figures)?;
    }
    let state = share_run(cluster, &mut *run.backend, &run.state)?;
    let led = course.with_batches(&state, |batches| lead(&course, &mut run, batches, &validation));
    led.map_err(|error| run.explain(error, &config))?;
    cluster.broadcast(Vec::<f64>::new());
    let is_short = course.share(&run.state, 0.0) < 1.0;
    let stopped_early = is_short && course.is_out_of_patience(&run.state);
    let is_over = !is_short || stopped_early;
    let average = if is_over { average(&course, &mut run, &validation)? } else { None };
    Ok(Some(Report { stopped_early, average, ..run.report(&config, compute) }))
}

/// Writes and validates the mean of the kept checkpoints, if there are any.
fn average(course: &Course, run: &mut Run, validation: &[Label]) -> Result<Option<Average>> {
    let kept =
        run.state.kept().take(course.config.train.keep).map(|name| run.folder.checkpoint(&name));
    let kept = kept.filter(|folder| Checkpoint::is_in(folder));
    let kept = Vec::from_iter(kept.map(|folder| folder.display().to_string()));
    if kept.is_empty() {
        return Ok(None);
    }
    let (mean, checkpoint) = (Checkpoint::average(&kept)?, run.folder.checkpoint("average"));
    mean.save(&checkpoint)?;
    run.backend.write(Store::Weights, mean.weights)?;
    let validation = course.measure(&*run.backend, validation)?;
    Ok(Some(Average { checkpoint, of: kept.len(), validation }))
}

/// Says what will be learned from, and returns the labels to validate on.
fn describe_data(
    Course { config, loader, cluster, .. }: &Course,
    needs_validation: bool,
) -> Result<Vec<Label>> {
    for (source, (positions, share)) in config.data.train.iter().zip(loader.sources()) {
        let (folder, positions) = (source.folder.display(), count(positions as u64));
        note(format_args!(
            "  {folder}: {positions} positions, {:.0}% of each batch",
            100.0 * share
        ));
    }
    if cluster.size > 1 {
        note(format_args!("  {} processes share each batch", cluster.size));
    }
    let validation =
        loader.validation(config.data.validation.as_deref(), config.data.validation_positions)?;
    if validation.is_empty() {
        ensure!(
            !needs_validation,
            "this run needs validation positions to know when to stop or slow down, and there are \
             none; tokenize with --validation 0.2, or give --validation-data"
        );
        warn(
            "there are no validation positions, so the run will have no best checkpoint, plateau or early stop",
        );
    }
    Ok(validation)
}

/// A resume may bring other validation data, and then the earlier losses compare with no new one.
fn validate_best_again(course: &Course, run: &mut Run, validation: &[Label]) -> Result<()> {
    ensure!(
        !validation.is_empty(),
        "the run has a best checkpoint, and needs validation positions to keep it"
    );
    let (latest, best) = (run.backend.read(Store::Weights)?, run.folder.checkpoint(BEST));
    // Without the folder, nothing that was validated earlier is left to compare with.
    let figures = match Checkpoint::is_in(&best) {
        true => {
            run.backend.write(Store::Weights, Checkpoint::from_folder(&best)?.weights)?;
            Some(course.measure(&*run.backend, validation)?)
        }
        false => None,
    };
    run.backend.write(Store::Weights, latest)?;
    let (step, history) = (run.state.best_step(), &mut run.state.history);
    let at = history.iter().position(|record| Some(record.step) == step).expect("it has a best");
    let losses = figures.as_ref().map(|figures| figures["loss"]).zip(history[at].loss());
    if losses.is_none_or(|(now, then)| (now / then - 1.0).abs() > ROUNDING) {
        history.iter_mut().for_each(|record| record.outdated = true);
        if let Some(figures) = figures {
            note(format_args!(
                "The validation has changed. The best now has {}.",
                summary(&figures)
            ));
            (history[at].validation, history[at].outdated) = (figures, false);
        }
    }
    Ok(())
}

/// Gives every process the leader's weights and moments, and returns the leader's state.
fn share_run(cluster: Cluster, backend: &mut dyn Backend, own: &State) -> Result<State> {
    if cluster.size == 1 {
        return Ok(own.clone());
    }
    let state: State = serde_json::from_slice(&cluster.broadcast(serde_json::to_vec(own)?))?;
    ensure!(
        (&state.model, state.data_fingerprint) == (&own.model, own.data_fingerprint),
        "this process has another model or other data than the first"
    );
    let stores = [Store::Weights, Store::Moment(0), Store::Moment(1)];
    for store in stores.into_iter().take(if state.step > 0 { 3 } else { 1 }) {
        let room = || vec![Vec::new(); backend.layout().parameters().len()];
        let values: Weights = if cluster.is_leader() { backend.read(store)? } else { room() };
        backend.write(store, values.into_iter().map(|each| cluster.broadcast(each)).collect())?;
    }
    Ok(state)
}

/// Takes a step for each rate that the leader sends.
fn follow(course: &Course, backend: &mut dyn Backend, fresh: &State) -> Result<()> {
    let state = share_run(course.cluster, backend, fresh)?;
    course.with_batches(&state, |batches| {
        for number in state.step + 1.. {
            let [rate] = course.cluster.broadcast(Vec::new())[..] else { break };
            step(
                backend,
                &batches()?.0.graphs,
                course.slicing,
                &course.config.train,
                (number, rate),
            )?;
        }
        Ok(())
    })
}

fn lead(
    course: &Course,
    run: &mut Run,
    batches: &mut NextBatch,
    validation: &[Label],
) -> Result<()> {
    let (settings, model) = (&course.config.train, &*course.model);
    let mut share = course.share(&run.state, 0.0);
    let mut progress = Progress::new("train", "positions").resumed_at(run.state.positions(), share);
    let mut totals = Totals::default();
    let (every, mut first_loss) = (settings.checkpoint_interval(Some(course.epoch())), None);
    let mut goes_on = share < 1.0 && !course.is_out_of_patience(&run.state);
    while goes_on {
        let (number, (batch, drawn)) = (run.state.step + 1, batches()?);
        // Taken at the middle of the step, the rate is zero for neither the first nor the last.
        let stage = Stage { step: number, share: course.share(&run.state, 0.5) };
        let rate = schedule::rate(settings, stage, run.state.losses());
        course.cluster.broadcast(vec![rate]);
        let (outputs, gradient_norm) =
            step(&mut *run.backend, &batch.graphs, course.slicing, settings, (number, rate))?;
        batch.measure(model, &outputs, &mut totals);
        let first_loss = *first_loss.get_or_insert_with(|| totals.means()["loss"]);
        totals.add("gradient_norm", gradient_norm, 1);
        run.state.has_untrained_value &= !batch.teaches(Loss::VALUE);
        (run.state.step, run.state.drawn) = (number, drawn);
        run.tick();
        share = course.share(&run.state, 0.0);
        progress.update(run.state.positions(), Some(share), || summary(&totals.means()));

        let is_due = number % every == 0 || share >= 1.0;
        goes_on = share < 1.0 && !interrupt::requested();
        if is_due || !goes_on {
            // The update itself may have ruined the weights, and then they must not be saved.
            let loss = course.measure(&*run.backend, batch.labels())?["loss"];
            ensure!(loss < EXPLOSION * first_loss.max(EXPLOSION_FLOOR), Diverged);
            if is_due {
                let validation = course.measure(&*run.backend, validation)?;
                let train = std::mem::take(&mut totals).means();
                note(checkpoint_line(number, &train, &validation));
                run.record(rate, train, validation);
                goes_on &= !course.is_out_of_patience(&run.state);
            }
            run.save(&course.config)?;
        }
    }
    Ok(())
}

fn summary(figures: &Figures) -> String {
    let parts = [
        figures.get("loss").map(|loss| format!("loss {loss:.3}")),
        figures.get("top1").map(|top1| format!("top-1 {:.1}%", 100.0 * top1)),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn checkpoint_line(step: u64, train: &Figures, validation: &Figures) -> String {
    let mut line = format!("step {}: {}", count(step), summary(train));
    if !validation.is_empty() {
        line += &format!("; validation {}", summary(validation));
        line.extend(validation.get("value_error").map(|error| format!(", value error {error:.3}")));
    }
    line
}
