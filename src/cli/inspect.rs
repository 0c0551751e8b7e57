use std::collections::BTreeMap;
use std::io::{BufWriter, Write, stdout};
use std::num::NonZeroU64;
use std::ops::ControlFlow::{Break, Continue};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::options::{Global, InputHints};
use super::output::{describe_reading, print};
use crate::chess::{Label, Score, fen, uci};
use crate::data::summary::{BANDS, Summary};
use crate::data::{Dataset, Split, labels_of};
use crate::formats::{Annotation, Inputs, Item, ScoreUse, Tally};
use crate::model::Checkpoint;
use crate::support::progress::{Progress, count, duration};
use crate::support::random::shuffled;
use crate::train::History;

/// Enough for any share to be right to a tenth of a point, and read in a second.
const SUMMARISED: u64 = 1_000_000;

/// Say what a model, a run, a folder of shards or an input file holds
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  chessformer inspect evaluations.csv
  chessformer inspect shards --labels --limit 10
  chessformer inspect runs/first")]
pub struct Args {
    /// A model (a folder, or builtin), a run, shards, or anything that tokenize reads
    path: PathBuf,
    /// Print each label, instead of a summary
    #[arg(long)]
    labels: bool,
    /// Look at this many positions [default: 1000000; all with --labels]
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroU64>,
    #[command(flatten)]
    hints: InputHints,
}

/// What is said, as JSON and in words.
type Report = (Value, Vec<String>);
type Visit<'a> = &'a mut dyn FnMut(Label) -> Result<()>;

impl Args {
    pub fn run(self, global: &Global) -> Result<()> {
        let (path, name) = (&self.path, self.path.to_string_lossy());
        let is_model =
            if path.exists() { Checkpoint::is_in(path) } else { name == Checkpoint::BUILT_IN };
        if is_model && !Dataset::is_in(path) {
            ensure!(
                !self.labels && self.limit.is_none() && self.hints.is_empty(),
                "{name} is a model, and these options are for labels"
            );
            let (result, lines) = describe_model(&name)?;
            return print(global, &result, lines);
        }
        let limit =
            self.limit.map_or(if self.labels { u64::MAX } else { SUMMARISED }, NonZeroU64::get);
        let (mut summary, mut output) = (Summary::default(), BufWriter::new(stdout().lock()));
        let visit: Visit = &mut |label| match (self.labels, global.json) {
            (false, _) => {
                summary.add(&label);
                Ok(())
            }
            (true, false) => Ok(writeln!(output, "{}", in_words(&label))?),
            (true, true) => Ok(output.write_all(Annotation::from(label).to_line()?.as_bytes())?),
        };
        let (mut result, mut lines) = if path.is_dir() {
            self.read_shards(limit, visit)?
        } else {
            self.read_input(limit, visit)?
        };
        output.flush()?;
        drop(output);
        if self.labels {
            return Ok(());
        }
        lines.extend(describe_labels(&summary));
        result["labels"] = serde_json::to_value(summary)?;
        print(global, &result, lines)
    }

    fn read_shards(&self, limit: u64, visit: Visit) -> Result<Report> {
        let Dataset { train, validation, sources } = Dataset::open(&self.path)?;
        ensure!(
            self.hints.is_empty(),
            "--column, --scores and --score-unit are for input files, and shards leave no doubt"
        );
        let [in_train, held_out] = [&train, &validation].map(|side: &Split| side.len() as u64);
        let all = in_train + held_out;
        for at in 0..all.min(limit) {
            // A summary of some is drawn from the whole.
            let at = if self.labels || limit >= all { at } else { shuffled(at, all, 0) };
            visit(if at < in_train {
                train.label(at as usize)
            } else {
                validation.label((at - in_train) as usize)
            }?)?;
        }
        let mut lines = vec![format!(
            "Shards of {} positions: {} to train on and {} to validate.",
            count(all),
            count(in_train),
            count(held_out)
        )];
        lines.extend(sources.iter().map(|source| {
            format!("  {} from {}, {}", count(source.positions), source.name, source.format)
        }));
        lines.extend(
            (limit < all)
                .then(|| format!("What follows is of {} of them, drawn at random.", count(limit))),
        );
        Ok((
            json!({"kind": "shards", "positions": all, "train": in_train, "validation": held_out, "sources": sources}),
            lines,
        ))
    }

    fn read_input(&self, limit: u64, visit: Visit) -> Result<Report> {
        // Labels that lack their scores would mislead, where a summary can say what is in doubt.
        let scores = if self.labels { ScoreUse::Required } else { ScoreUse::Reported };
        let inputs = Inputs::new(&[&self.path])?.with_hints(self.hints.to(scores));
        let (mut tally, mut seen, mut forms) =
            (Tally::default(), 0, BTreeMap::<String, u64>::new());
        let mut progress = (!self.labels).then(|| Progress::new("inspect", "positions"));
        let flow = inputs.read(&mut tally, |mut item, tally| {
            tally.games += u64::from(matches!(item, Item::Game(_) | Item::Puzzle(_)));
            if let Item::Game(read) = &mut item {
                read.score_form
                    .take()
                    .into_iter()
                    .for_each(|form| *forms.entry(form).or_default() += 1);
            }
            let mut labels = Vec::new();
            match item {
                Item::Position(position, _) => labels.push(Label::blank(position)),
                item => labels_of(item, |read| {
                    read.map_or_else(|reason| tally.skip(reason), |(label, _)| labels.push(label))
                }),
            }
            for label in labels.into_iter().take((limit - seen) as usize) {
                visit(label)?;
                seen += 1;
            }
            progress.iter_mut().for_each(|bar| bar.update(seen, inputs.share_read(), String::new));
            Ok(if seen == limit { Break(()) } else { Continue(()) })
        })?;
        if seen == 0 {
            return Err(tally.nothing_found("position"));
        }
        let readings: Vec<_> = tally.inputs.iter().flat_map(|input| &input.readings).collect();
        let mut lines: Vec<_> = readings
            .iter()
            .map(|reading| format!("Format: {}", describe_reading(reading).join("\n  ")))
            .collect();
        lines.extend(
            forms
                .iter()
                .map(|(form, &games)| format!("  scores: {form} (games: {})", count(games))),
        );
        let part = if flow.is_break() { "It was read as far as" } else { "It holds" };
        let games = if tally.games > 0 {
            format!("; games or puzzles: {}", count(tally.games))
        } else {
            String::new()
        };
        lines.push(format!("{part} {} positions{games}.", count(seen)));
        lines.extend(tally.remarks().iter().map(|remark| format!("  {remark}")));
        let result = json!({
            "kind": "input", "readings": readings, "score_forms": forms, "positions": seen, "games": tally.games,
            "is_whole": flow.is_continue(), "skipped": tally.skipped, "repaired": tally.repaired, "left_out": tally.left_out,
        });
        Ok((result, lines))
    }
}

fn in_words(label: &Label) -> String {
    let score = label.score.map_or("-".into(), |score| match score {
        Score::Cp(cp) => format!("{cp:+}"),
        Score::Mate(moves) => format!("#{moves}"),
    });
    let best = label.best.map_or("-".into(), |best| uci(best).to_string());
    let likeliest = label
        .policy
        .iter()
        .take(3)
        .map(|&(legal, share)| format!("  {} {:.0}%", uci(legal), 100.0 * share));
    format!(
        "{best:<5} {score:>6}  {}{}",
        fen(&label.situation.position),
        likeliest.collect::<String>()
    )
}

fn describe_labels(summary: &Summary) -> Vec<String> {
    const BAR_WIDTH: f64 = 40.0;
    let table = |title: &str, rows: Vec<(String, u64)>, total: u64| {
        let row = move |(name, cases): (String, u64)| {
            let share = cases as f64 / total as f64;
            let bar = "#".repeat((BAR_WIDTH * share).round() as usize);
            format!("  {name:<15} {:>11} {:>5.1}% {bar}", count(cases).to_string(), 100.0 * share)
                .trim_end()
                .to_owned()
        };
        [title.to_owned()].into_iter().chain(rows.into_iter().map(row)).filter(move |_| total > 0)
    };
    let parts = [
        ("White to move", summary.white_to_move),
        ("a move", summary.with_move),
        ("a value", summary.with_value),
        ("scored lines", summary.with_lines),
        ("a whole policy", summary.with_policy),
        ("a rating", summary.with_rating),
        ("the last moves", summary.with_last_moves),
    ];
    let phases =
        summary.phases.iter().map(|(phase, &cases)| (format!("{phase:?}").to_lowercase(), cases));
    let values = BANDS.map(str::to_owned).into_iter().zip(summary.values);
    table(
        "Positions with",
        parts.map(|(name, cases)| (name.to_owned(), cases)).into(),
        summary.positions,
    )
    .chain(table("Phases", phases.collect(), summary.positions))
    .chain(table("Values for the mover, in centipawns", values.collect(), summary.with_value))
    .collect()
}

fn describe_model(source: &str) -> Result<Report> {
    let checkpoint = Checkpoint::open(source)?;
    let (model, settings) = (checkpoint.config.build()?, serde_json::to_value(&checkpoint.config)?);
    let ((has_policy, has_value), parameters) = (model.heads(), model.layout().size() as u64);
    let value = if checkpoint.has_untrained_value { "value (untrained)" } else { "value" };
    let heads: Vec<_> = [(has_policy, "policy"), (has_value, value)]
        .into_iter()
        .filter_map(|(has, head)| has.then_some(head))
        .collect();
    let (architecture, weights) =
        (checkpoint.config.architecture(), format!("{:016x}", checkpoint.fingerprint()));
    let mut lines = vec![
        format!("A {architecture} of {} parameters.", count(parameters)),
        format!("  heads: {}", heads.join(", ")),
        format!("  weights: {weights}"),
    ];
    let keys = settings.as_object().into_iter().flatten().filter(|(key, _)| *key != "architecture");
    lines.extend(keys.map(|(key, value)| format!("  {key}: {value}")));
    let mut result = json!({"kind": "model", "architecture": architecture, "parameters": parameters, "heads": heads, "weights": weights, "model": settings});
    if let Some(run) = History::read(Path::new(source)) {
        let (last, best) = (run.records.last(), run.best());
        for (title, record) in [("last validated", last), ("best", best)] {
            let Some(record) = record else { continue };
            lines.push(format!(
                "The run's {title} step is {}, after {} positions and {}.",
                count(record.step),
                count(record.positions),
                duration(record.seconds)
            ));
            lines.extend(
                record.validation.iter().map(|(name, figure)| format!("  {name}: {figure:.4}")),
            );
        }
        (result["kind"], result["last"], result["best"]) = ("run".into(), json!(last), json!(best));
        result["config"] = json!(run.config.parse::<toml::Table>().ok());
    }
    Ok((result, lines))
}
