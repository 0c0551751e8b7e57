//! A run's history as a TensorBoard event file: `Event` protocol buffers in TFRecord frames.

use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result};
use prost::Message;

use super::run_folder::{Record, State};
use crate::support::files;

const FILE: &str = "events.out.tfevents.chessformer";

/// The fields of TensorFlow's `event.proto` and `summary.proto` that a scalar needs.
#[derive(Message)]
struct Event {
    #[prost(double, tag = 1)]
    wall_time: f64,
    #[prost(int64, tag = 2)]
    step: i64,
    #[prost(string, optional, tag = 3)]
    file_version: Option<String>,
    #[prost(message, tag = 5)]
    summary: Option<Summary>,
}

#[derive(Message)]
struct Summary {
    #[prost(message, repeated, tag = 1)]
    value: Vec<Scalar>,
}

#[derive(Message)]
struct Scalar {
    #[prost(string, tag = 1)]
    tag: String,
    #[prost(float, optional, tag = 2)]
    simple_value: Option<f32>,
}

/// Brings the folder's event file up to date. It grows in place, since a running TensorBoard
/// keeps it open and would not see it replaced.
pub fn publish(folder: &Path, state: &State) -> Result<()> {
    let began = state.began as f64;
    let header = Event {
        wall_time: began,
        file_version: Some("brain.Event:2".into()),
        ..Default::default()
    };
    let earlier = [None].into_iter().chain(state.history.iter().map(Some));
    let events = earlier.zip(&state.history).map(|(earlier, record)| event(earlier, record, began));
    let wanted: Vec<u8> = [header].into_iter().chain(events).flat_map(frame).collect();

    let path = folder.join(FILE);
    let mut file = files::open_exclusively(&path)?;
    let mut update = || {
        let mut written = Vec::new();
        file.read_to_end(&mut written)?;
        let kept = written.iter().zip(&wanted).take_while(|(old, new)| old == new).count();
        if kept < written.len() {
            file.set_len(kept as u64)?;
        }
        file.write_all(&wanted[kept..])
    };
    update().with_context(|| format!("cannot write {}", path.display()))
}

fn event(earlier: Option<&Record>, record: &Record, began: f64) -> Event {
    let groups = [("train", &record.train), ("validation", &record.validation)];
    let figures = groups.into_iter().flat_map(|(group, figures)| {
        figures.iter().map(move |(name, &figure)| (format!("{group}/{name}"), figure))
    });
    let course = [
        ("train/learning_rate".into(), record.learning_rate),
        ("train/positions_per_second".into(), record.speed_since(earlier)),
    ];
    let scalar = |(tag, figure): (String, f64)| Scalar { tag, simple_value: Some(figure as f32) };
    Event {
        wall_time: began + record.seconds,
        step: record.step as i64,
        file_version: None,
        summary: Some(Summary { value: figures.chain(course).map(scalar).collect() }),
    }
}

/// The length and then the event, each followed by its masked checksum.
fn frame(event: Event) -> Vec<u8> {
    let checksum = |bytes: &[u8]| {
        crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
    };
    let bytes = event.encode_to_vec();
    let length = (bytes.len() as u64).to_le_bytes();
    [&length[..], &checksum(&length), &bytes, &checksum(&bytes)].concat()
}
