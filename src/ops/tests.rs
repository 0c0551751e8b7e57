//! Every tuned operation against its plain candle definition, for values and gradients.

use std::sync::{Arc, LazyLock};

use rand::Rng;

use super::*;
use crate::support::random::generator;

const F32_TOLERANCE: f32 = 5e-5;
const BF16_TOLERANCE: f32 = 2e-2;

/// Parameters of the given shapes. Those with several rows count as hidden matrices.
fn parameters(shapes: &[(usize, usize)]) -> (Layout, Vec<Node>) {
    let mut layout = Layout::default();
    let add = |(index, &(rows, cols))| {
        let role = if rows > 1 { Role::Hidden } else { Role::Vector };
        layout.add(format!("input {index}"), &[rows, cols], role, Init::Normal(1.0))
    };
    let nodes = shapes.iter().enumerate().map(add).collect();
    (layout, nodes)
}

/// Prints past the test runner, which hides what a passing test says.
fn tell(message: &str) {
    std::io::Write::write_all(&mut std::io::stderr(), format!("{message}\n").as_bytes()).unwrap();
}

fn int8() -> Option<Compute> {
    let compute = Compute::new(DeviceChoice::Cpu, Precision::Int8);
    compute.inspect_err(|error| tell(&format!("int8 is NOT tested: {error}"))).ok()
}

/// Every set of kernels that this machine can run, with its tolerance.
fn tuned_computes() -> Vec<(Compute, f32)> {
    use Precision::{Bf16, F16, F32, Tf32};
    static ALL: LazyLock<Vec<(Compute, f32)>> = LazyLock::new(|| {
        let on = |device| [F32, Tf32, Bf16, F16].map(|precision| Compute::new(device, precision));
        let usable = [DeviceChoice::Cpu, DeviceChoice::Cuda(0)].into_iter().flat_map(on).flatten();
        let tolerance = |precision| if precision == F32 { F32_TOLERANCE } else { BF16_TOLERANCE };
        let all: Vec<_> = usable.map(|each| (each.clone(), tolerance(each.precision()))).collect();
        if cfg!(feature = "cuda") {
            Compute::new(DeviceChoice::Cuda(0), F32).expect("the cuda feature is tested on a card");
        }
        tell(&format!(
            "testing {:?}",
            Vec::from_iter(all.iter().map(|(each, _)| each.to_string()))
        ));
        all
    });
    ALL.clone()
}

/// A graph whose objective gives every element of the result a gradient of its own.
fn graph_of(layout: &Layout, build: impl Fn(&mut Graph) -> Node) -> Graph {
    let mut graph = Graph::new(layout, Some(Training { seed: 9, share: 0.5 }));
    let result = build(&mut graph);
    graph.output(result);
    let mut rng = generator([result.size() as u64]);
    let target = (0..result.size()).map(|_| Some(rng.random_range(-2.0..2.0))).collect();
    let loss = graph.apply(ValueLoss { x: result, target, measure: ValueMeasure::Squared });
    graph.minimise(loss, 0.7);
    graph
}

/// One node of a graph, from a forward pass alone.
fn value_of(compute: &Compute, layout: &Layout, mut graph: Graph, node: Node) -> Outputs {
    graph.output(node);
    compute.load(layout, layout.initial_weights(1)).unwrap().evaluate(&[graph]).unwrap().remove(0)
}

#[track_caller]
fn assert_close(found: &[Vec<f32>], expected: &[Vec<f32>], tolerance: f32, what: &str) {
    assert_eq!(found.len(), expected.len());
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!(expected.iter().any(|&value| value != 0.0), "{what} {index} is all zeros");
        let difference = relative_difference(found, expected);
        assert!(difference < tolerance, "{what} {index} differs by {difference}");
    }
}

#[track_caller]
fn check(shapes: &[(usize, usize)], build: impl Fn(&mut Graph, &[Node]) -> Node) {
    let (layout, inputs) = parameters(shapes);
    // Twice, so that adding to a gradient is tested too.
    let graphs = [0, 1].map(|_| graph_of(&layout, |graph| build(graph, &inputs)));
    let run = |compute: &Compute| {
        let mut backend = compute.load(&layout, layout.initial_weights(1)).unwrap();
        let outputs = backend.accumulate(&graphs, 2).unwrap().remove(0);
        assert_close(&outputs, &backend.evaluate(&graphs).unwrap()[0], 1e-6, "evaluation");
        (outputs, backend.read(Store::Gradients).unwrap())
    };
    let (outputs, gradients) = run(&Compute::REFERENCE);
    for (compute, tolerance) in tuned_computes() {
        let tuned = run(&compute);
        assert_close(&tuned.0, &outputs, tolerance, &format!("{shapes:?} on {compute}: output"));
        assert_close(
            &tuned.1,
            &gradients,
            tolerance,
            &format!("{shapes:?} on {compute}: gradient"),
        );
    }
}

#[test]
fn linear() {
    let sizes = [
        (1, 16, 16),
        (37, 64, 192),
        (50, 96, 48),
        (9, 160, 32),
        (5, 7, 1),
        (7, 32, 45),
        (3, 18, 16),
        (130, 32, 16),
    ];
    for (rows, inputs, outputs) in sizes {
        let shapes = [(rows, inputs), (outputs, inputs), (1, outputs), (rows, outputs)];
        check(&shapes[..2], |g, n| {
            g.apply(Linear { x: n[0], weight: n[1], bias: None, onto: None })
        });
        check(&shapes, |g, n| {
            g.apply(Linear { x: n[0], weight: n[1], bias: Some(n[2]), onto: Some(n[3]) })
        });
    }
}

#[test]
fn linear_in_int8_is_close_and_the_same_for_a_row_among_any_others() {
    let Some(int8) = int8() else { return };
    for (rows, inputs, outputs) in [(2, 16, 16), (37, 160, 200), (9, 7, 45), (50, 1730, 64)] {
        let (layout, n) =
            parameters(&[(rows, inputs), (outputs, inputs), (1, outputs), (rows, outputs)]);
        let run = |compute: &Compute, kept: Vec<u32>| {
            let mut graph = Graph::new(&layout, None);
            let [x, onto] = [n[0], n[3]].map(|all| graph.apply(Gather::rows(all, kept.clone())));
            let y = graph.apply(Linear { x, weight: n[1], bias: Some(n[2]), onto: Some(onto) });
            value_of(compute, &layout, graph, y)
        };
        let [exact, rounded] =
            [&Compute::REFERENCE, &int8].map(|compute| run(compute, (0..rows as u32).collect()));
        assert_close(&rounded, &exact, BF16_TOLERANCE, "int8");
        assert!(relative_difference(&rounded[0], &exact[0]) > 1e-3);
        assert_eq!(run(&int8, vec![1])[0], rounded[0][outputs..2 * outputs]);
    }
}

#[test]
fn the_gelu_of_int8_is_close_everywhere() {
    let Some(int8) = int8() else { return };
    let layout = Layout::default();
    let [exact, rough] = [Compute::REFERENCE, int8].map(|compute| {
        let mut graph = Graph::new(&layout, None);
        let values = (-2000..2000).map(|step| step as f32 / 100.0).collect();
        let x = graph.apply(Input { values, cols: 1 });
        let y = graph.apply(Gelu(x));
        value_of(&compute, &layout, graph, y).remove(0)
    });
    assert!(exact.iter().zip(rough).all(|(exact, rough)| (exact - rough).abs() < 3e-4));
}

#[test]
fn a_node_with_several_readers() {
    check(&[(20, 32), (32, 32), (1, 32)], |g, n| {
        let x = g.apply(Gelu(n[0]));
        let normed = g.apply(RmsNorm { x, gain: n[2] });
        let branch = g.apply(Linear { x: normed, weight: n[1], bias: None, onto: Some(x) });
        g.apply(Linear { x, weight: n[1], bias: None, onto: Some(branch) })
    });
}

#[test]
fn norm_activations_and_dropout() {
    for (rows, width) in [(3, 6), (17, 64), (5, 88), (70, 160)] {
        check(&[(rows, width), (1, width)], |g, n| g.apply(RmsNorm { x: n[0], gain: n[1] }));
        check(&[(rows, width)], |g, n| g.apply(Gelu(n[0])));
        check(&[(rows, width)], |g, n| g.apply(SwiGlu(n[0], None)));
        check(&[(rows, 64)], |g, n| g.apply(SwiGlu(n[0], g.mask(0.3))));
        check(&[(rows, width)], |g, n| g.apply(Relu(n[0])));
        check(&[(rows, width)], |g, n| g.apply(Scale { x: n[0], factor: 2.5 }));
        check(&[(rows, width), (1, width), (1, width)], |g, n| {
            g.apply(LayerNorm { x: n[0], gain: n[1], bias: n[2] })
        });
        check(&[(rows, width)], |g, n| g.dropout(n[0], 0.3));
        check(&[(rows, width); 2], |g, n| {
            g.apply(Dropout { x: n[0], mask: g.mask(0.3).unwrap(), onto: Some(n[1]) })
        });
    }
}

#[test]
fn dropout_drops_its_share_and_keeps_the_mean() {
    let mut layout = Layout::default();
    let ones = layout.add("", &[200, 100], Role::Table, Init::Constant(1.0));
    let graph = graph_of(&layout, |g| g.dropout(ones, 0.2));
    let backend = Compute::CPU.load(&layout, layout.initial_weights(0)).unwrap();
    let result = backend.evaluate(&[graph]).unwrap().remove(0).remove(0);
    let dropped = result.iter().filter(|&&value| value == 0.0).count();
    assert!((3800..4200).contains(&dropped), "{dropped}");
    assert!(result.iter().all(|&value| value == 0.0 || value == 1.25));
}

#[test]
fn gather() {
    let ids = vec![0, 4, 4, 4, 2, NO_ROW];
    for width in [5, 48] {
        check(&[(5, width)], |g, n| g.apply(Gather::rows(n[0], ids.clone())));
        check(&[(5, width), (3, width)], |g, n| {
            g.apply(Gather { table: n[0], ids: ids.clone(), ids_per_row: 2, onto: Some(n[1]) })
        });
    }
}

#[test]
fn picking_and_reshaping() {
    check(&[(6, 4), (4, 1)], |g, n| {
        let x = g.apply(Reshape { x: n[0], cols: 8 });
        let constant = g.apply(Input { values: vec![1.0, 0.0, -3.0, 2.0], cols: 1 });
        let onto = Some(g.apply(Pick { x: n[1], places: vec![3, 2, 1, 0], onto: Some(constant) }));
        g.apply(Pick { x, places: vec![23, 0, 9, 9], onto })
    });
}

#[test]
fn convolution() {
    for (boards, inputs, outputs, size) in
        [(1, 18, 32, 3), (5, 64, 16, 3), (3, 5, 7, 5), (2, 32, 8, 1), (19, 6, 10, 3), (2, 4, 4, 15)]
    {
        check(&[(boards * SQUARES, inputs), (outputs, size * size * inputs)], |g, n| {
            g.apply(Convolution { x: n[0], weight: n[1], is_hidden: true })
        });
    }
}

#[test]
fn convolution_is_candles_conv2d() -> anyhow::Result<()> {
    use candle_core::{Device, Tensor};

    let (layout, n) = parameters(&[(2 * SQUARES, 5), (4, 9 * 5)]);
    let weights = layout.initial_weights(1);
    let channels_first = |values: &[f32], shape: [usize; 4]| {
        Tensor::from_slice(values, &shape, &Device::Cpu)?.permute((0, 3, 1, 2))?.contiguous()
    };
    let (x, kernel) =
        (channels_first(&weights[0], [2, 8, 8, 5])?, channels_first(&weights[1], [4, 3, 3, 5])?);
    let expected =
        x.conv2d(&kernel, 1, 1, 1, 1)?.permute((0, 2, 3, 1))?.flatten_all()?.to_vec1()?;
    let graph =
        graph_of(&layout, |g| g.apply(Convolution { x: n[0], weight: n[1], is_hidden: false }));
    let found = Compute::CPU.load(&layout, weights)?.evaluate(&[graph])?.remove(0);
    assert_close(&found, &[expected], F32_TOLERANCE, "output");
    Ok(())
}

#[test]
fn batch_norm_gates_and_square_pairs() {
    for (width, rectifies) in [(6, false), (6, true), (48, false), (48, true)] {
        check(&[(40, width), (1, width), (1, width)], |g, n| {
            let moments = g.apply(Moments(n[0]));
            g.apply(BatchNorm {
                x: n[0],
                moments,
                is_running: false,
                gain: n[1],
                bias: n[2],
                rectifies,
            })
        });
        check(&[(40, width), (1, width), (1, width)], |g, n| {
            let moments = g.apply(Input {
                values: [vec![0.3; width], vec![2.0; width]].concat(),
                cols: width,
            });
            g.apply(BatchNorm {
                x: n[0],
                moments,
                is_running: true,
                gain: n[1],
                bias: n[2],
                rectifies,
            })
        });
        let boards = (3 * SQUARES, width);
        check(&[boards, (3, width), boards], |g, n| {
            g.apply(Gate { x: n[0], logits: n[1], onto: n[2] })
        });
        check(&[boards], |g, n| g.apply(SquarePairs(n[0])));
    }
}

#[test]
fn running_moments_move_a_tenth_of_the_way_to_the_batchs_and_are_not_learned() {
    let mut layout = Layout::default();
    let running = layout.add("running", &[2, 1], Role::Statistic, Init::Moments);
    let weight = layout.add("weight", &[1], Role::Vector, Init::Constant(1.0));
    // The slices have means of 2 and 10, and variances of 1 and 4.
    let graphs = [(0.25, [1.0, 3.0]), (0.75, [8.0, 12.0])].map(|(share, values)| {
        let mut graph = Graph::new(&layout, Some(Training { seed: 0, share }));
        let x = graph.apply(Input { values: values.into(), cols: 1 });
        graph.observe(running, Moments(x));
        graph.minimise(weight, share);
        graph
    });
    for compute in tuned_computes().into_iter().map(|(each, _)| each).chain([Compute::REFERENCE]) {
        let mut backend = compute.load(&layout, layout.initial_weights(0)).unwrap();
        backend.accumulate(&graphs, 2).unwrap();
        assert_eq!((layout.size(), backend.gradient_norm().unwrap()), (1, 1.0));
        let update = Update {
            step: 1,
            rate: 0.5,
            betas: [0.9; 2],
            weight_decay: 1.0,
            uses_muon: true,
            gradient_scale: 0.1,
        };
        backend.update(&update).unwrap();
        assert_close(
            &backend.read(Store::Weights).unwrap()[..1],
            &[vec![0.8, 1.225]],
            F32_TOLERANCE,
            "moments",
        );
    }
}

#[test]
fn pool() {
    let spans: Spans = [3, 1, 20].into_iter().collect();
    check(&[(24, 20)], |g, n| g.apply(Pool { x: n[0], spans: spans.clone(), logits: None }));
    check(&[(24, 1)], |g, n| g.apply(Pool { x: n[0], spans: spans.clone(), logits: Some(n[0]) }));
}

fn random_pairing(queries: &[usize], keys: &[usize]) -> Arc<Pairing> {
    let mut rng = generator([7]);
    let mut geometry = Geometry::default();
    for (&queries, &keys) in queries.iter().zip(keys) {
        geometry.query_codes.extend((0..queries).map(|_| rng.random_range(0..113)));
        geometry.key_codes.extend((0..keys).map(|_| rng.random_range(0..113)));
        geometry.links.extend((0..queries as u8).map(|query| Link {
            query,
            key: rng.random_range(0..keys as u8),
            column: rng.random_range(225..233),
        }));
        geometry.link_spans.push(queries);
    }
    let [queries, keys] = [queries, keys].map(|lengths| lengths.iter().copied().collect());
    Arc::new(Pairing { queries, keys, geometry })
}

#[test]
fn attention() {
    for (heads, head_width) in [(4, 16), (3, 8), (2, 32), (1, 40), (2, 80), (2, 6)] {
        let (width, table) = (heads * head_width, (heads, BIAS_COLUMNS));
        let among = |lengths: &[usize], is_biased: bool, dropout: f32| {
            let pairing = random_pairing(lengths, lengths);
            let shapes = [(pairing.keys.rows(), 3 * width), table];
            check(&shapes[..1 + usize::from(is_biased)], |g, n| {
                let (pairing, bias) = (pairing.clone(), n.get(1).copied());
                let mask = g.mask(dropout);
                g.apply(Attention { queries: n[0], memory: n[0], heads, pairing, bias, mask })
            });
        };
        among(&[32, 2, 17, 16], true, 0.0);
        among(&[75, 75], false, 0.0);
        // At a width that has no CUDA kernel, a card draws a mask of its own.
        among(&[70, 5], false, if head_width % 8 == 0 { 0.3 } else { 0.0 });

        let pairing = random_pairing(&[1, 218, 33], &[9, 32, 2]);
        check(&[(252, width), (43, 2 * width), table], |g, n| {
            let pairing = pairing.clone();
            g.apply(Attention {
                queries: n[0],
                memory: n[1],
                heads,
                pairing,
                bias: Some(n[2]),
                mask: None,
            })
        });
    }
}

#[test]
fn attention_weights_agree_and_add_up_to_one() {
    let (layout, n) = parameters(&[(21, 32), (12, 64), (2, BIAS_COLUMNS)]);
    let [expected, found] = [Compute::REFERENCE, Compute::CPU].map(|compute| {
        let (mut graph, pairing) = (Graph::new(&layout, None), random_pairing(&[18, 3], &[5, 7]));
        graph.attend(Attention {
            queries: n[0],
            memory: n[1],
            heads: 2,
            pairing,
            bias: Some(n[2]),
            mask: None,
        });
        let weights = graph.last_attention_weights().unwrap();
        value_of(&compute, &layout, graph, weights)
    });
    assert_close(&found, &expected, F32_TOLERANCE, "weights");
    assert!(found[0].chunks(7).all(|row| (row.iter().sum::<f32>() - 1.0).abs() < 1e-5));
}

#[test]
fn losses() {
    let spans: Spans = [4, 1, 30, 2].into_iter().collect();
    let mut target = vec![0.0; 37];
    [target[1], target[2], target[4], target[20]] = [0.25, 0.75, 1.0, 1.0];
    let capped = PolicyMeasure::CappedMass(vec![0.9, 2.0, 1e-4, 1.0]);
    for measure in
        [PolicyMeasure::CrossEntropy, PolicyMeasure::Mass, PolicyMeasure::Entropy, capped]
    {
        check(&[(37, 1)], |g, n| {
            g.apply(PolicyLoss {
                logits: n[0],
                spans: spans.clone(),
                target: target.clone(),
                measure: measure.clone(),
            })
        });
    }
    for measure in [ValueMeasure::Logistic, ValueMeasure::Squared] {
        let target = vec![Some(0.0), None, Some(0.3), Some(1.0)];
        check(&[(4, 1)], |g, n| g.apply(ValueLoss { x: n[0], target: target.clone(), measure }));
    }
}

#[test]
fn optimizer_steps() {
    let (layout, n) = parameters(&[(48, 16), (32, 16), (1, 32), (16, 32)]);
    let graphs = [graph_of(&layout, |g| {
        let hidden = g.apply(Linear { x: n[0], weight: n[1], bias: Some(n[2]), onto: None });
        g.apply(Linear { x: hidden, weight: n[3], bias: None, onto: None })
    })];
    for uses_muon in [false, true] {
        let changes = |compute: &Compute| -> Weights {
            let start = layout.initial_weights(1);
            let mut backend = compute.load(&layout, start.clone()).unwrap();
            for step in 1..=3 {
                backend.accumulate(&graphs, 1).unwrap();
                let gradient_scale = backend.gradient_norm().unwrap().recip();
                let betas = [0.9, 0.99];
                let update = Update {
                    step,
                    rate: 0.01,
                    betas,
                    weight_decay: 0.1,
                    uses_muon,
                    gradient_scale,
                };
                backend.update(&update).unwrap();
            }
            let end = backend.read(Store::Weights).unwrap();
            let change =
                |(a, b): (&Vec<f32>, &Vec<f32>)| a.iter().zip(b).map(|(a, b)| b - a).collect();
            start.iter().zip(&end).map(change).collect()
        };
        let expected = changes(&Compute::REFERENCE);
        for (compute, tolerance) in tuned_computes() {
            // Both optimizers magnify the smallest parts of a gradient, and their rounding with it.
            assert_close(
                &changes(&compute),
                &expected,
                10.0 * tolerance,
                &format!("{compute}: change"),
            );
        }
    }
}

#[test]
fn adamw_matches_candles_own() {
    use candle_core::{Device, Var};
    use candle_nn::{AdamW, Optimizer, ParamsAdamW};

    let (layout, n) = parameters(&[(3, 5)]);
    let start = layout.initial_weights(2);
    let theirs = Var::new(&start[0][..], &Device::Cpu).unwrap();
    let settings = ParamsAdamW { lr: 0.05, beta1: 0.9, beta2: 0.99, eps: 1e-8, weight_decay: 0.1 };
    let mut optimizer = AdamW::new(vec![theirs.clone()], settings).unwrap();

    let mut ours = Compute::CPU.load(&layout, start).unwrap();
    let mut graph = Graph::new(&layout, None);
    let loss = graph.apply(ValueLoss {
        x: n[0],
        target: vec![Some(0.0); 15],
        measure: ValueMeasure::Squared,
    });
    graph.minimise(loss, 1.0);
    for step in 1..=20 {
        optimizer.backward_step(&theirs.sqr().unwrap().sum_all().unwrap()).unwrap();
        ours.accumulate(std::slice::from_ref(&graph), 1).unwrap();
        let betas = [0.9, 0.99];
        let update = Update {
            step,
            rate: 0.05,
            betas,
            weight_decay: 0.1,
            uses_muon: false,
            gradient_scale: 1.0,
        };
        ours.update(&update).unwrap();
    }
    assert_close(
        &ours.read(Store::Weights).unwrap(),
        &[theirs.to_vec1().unwrap()],
        F32_TOLERANCE,
        "weight",
    );
}
