//! The machine's peak: operations a second of the quickest large matrix product, by precision.
//!
//!     cargo bench --bench products

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::Result;
use chessformer::ops::{Compute, DeviceChoice, Graph, Init, Layout, Linear, Precision, Role};

/// Rows, and the width of both sides of the weight.
const SHAPES: [(usize, usize); 3] = [(128, 384), (256, 384), (192, 768)];
const PRODUCTS: usize = 200;
const TRIES: usize = 5;

fn peak(compute: &Compute, (rows, width): (usize, usize)) -> Result<f64> {
    let mut layout = Layout::default();
    let [x, weight] = [("x", rows), ("weight", width)]
        .map(|(name, rows)| layout.add(name, &[rows, width], Role::Hidden, Init::Normal(1.0)));
    let backend = compute.load(&layout, layout.initial_weights(0))?;
    let graph = |_| {
        let mut graph = Graph::new(&layout, None);
        for _ in 0..PRODUCTS {
            graph.apply(Linear { x, weight, bias: None, onto: None });
        }
        graph
    };
    let graphs: Vec<Graph> = (0..rayon::current_num_threads()).map(graph).collect();
    let operations = (2 * rows * width * width * PRODUCTS * graphs.len()) as f64;
    (0..TRIES).try_fold(0.0, |best, _| {
        let started = Instant::now();
        backend.evaluate(&graphs)?;
        Ok(f64::max(best, operations / started.elapsed().as_secs_f64()))
    })
}

fn main() -> Result<()> {
    let mut peaks = BTreeMap::new();
    for precision in [Precision::F32, Precision::Bf16, Precision::Int8] {
        let Ok(compute) = Compute::new(DeviceChoice::Cpu, precision) else { continue };
        let rates =
            SHAPES.iter().map(|&shape| peak(&compute, shape)).collect::<Result<Vec<_>>>()?;
        peaks.insert(precision.to_string(), rates.into_iter().fold(0.0, f64::max));
    }
    println!("{}", serde_json::to_string(&peaks)?);
    Ok(())
}
