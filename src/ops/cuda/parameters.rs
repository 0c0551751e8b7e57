//! A model's numbers on the card, and the optimizer over them. Each store is one array, in which
//! parameters that are treated alike lie together, so that a step takes few launches.

use std::ops::Range;

use anyhow::Result;
use candle_core::DType;

use super::elementwise::convert;
use crate::ops::kernels::gpu::{Argument, Array, Gpu, Grid, WARP, launch};
use crate::ops::layout::Parameter;
use crate::ops::update::{
    ADAM_EPSILON, MUON_MOMENTUM, NEWTON_SCHULZ, NEWTON_SCHULZ_ROUNDS, NORM_FLOOR,
    STATISTIC_MOMENTUM,
};
use crate::ops::{Layout, Node, Role, Store, Update, Weights};

/// Every parameter begins at a multiple of this. The gaps hold zeros, which steps leave alone.
const ALIGNMENT: usize = 64;
const SUMMING: Grid = Grid { blocks: 512, threads: 1024, shared_bytes: 4 * WARP };

/// One number for each weight.
struct Numbers {
    all: Array,
    by_parameter: Vec<Array>,
}

/// Parameters of one role and, if they are hidden matrices, of one shape.
struct Group {
    first: Parameter,
    count: usize,
    places: Range<usize>,
}

pub struct Parameters {
    /// Each parameter, and where it begins.
    places: Vec<(Parameter, usize)>,
    groups: Vec<Group>,
    /// The weights. Gradients and moments follow once training needs them.
    stores: Vec<Numbers>,
    /// The weights in the type of products, unless that is f32.
    rounded: Option<Numbers>,
}

impl Parameters {
    pub fn new(layout: &Layout, gpu: &Gpu) -> Result<Self> {
        let kind = |Parameter { role, node, .. }: &Parameter| {
            (*role as u8, (*role == Role::Hidden).then_some((node.rows, node.cols)))
        };
        let mut sorted = layout.parameters().to_vec();
        sorted.sort_by_key(kind);
        let (mut places, mut groups, mut end) = (Vec::new(), Vec::new(), 0);
        for members in sorted.chunk_by(|a, b| kind(a) == kind(b)) {
            let start = end;
            for parameter in members {
                places.push((parameter.clone(), end));
                end += parameter.node.size().next_multiple_of(ALIGNMENT);
            }
            groups.push(Group {
                first: members[0].clone(),
                count: members.len(),
                places: start..end,
            });
        }
        places.sort_by_key(|(parameter, _)| parameter.node.id);
        let mut parameters = Self { places, groups, stores: Vec::new(), rounded: None };
        parameters.stores.push(parameters.zeros(gpu, DType::F32)?);
        if gpu.real != DType::F32 {
            parameters.rounded = Some(parameters.zeros(gpu, gpu.real)?);
        }
        Ok(parameters)
    }

    fn zeros(&self, gpu: &Gpu, dtype: DType) -> Result<Numbers> {
        let all = gpu.zeros((1, self.groups.last().map_or(0, |group| group.places.end)), dtype)?;
        let part = |(Parameter { node, .. }, first): &(Parameter, usize)| {
            all.part(*first, (node.rows, node.cols))
        };
        Ok(Numbers { by_parameter: self.places.iter().map(part).collect::<Result<_>>()?, all })
    }

    pub fn prepare_training(&mut self, gpu: &Gpu) -> Result<()> {
        while self.stores.len() < 4 {
            self.stores.push(self.zeros(gpu, DType::F32)?);
        }
        Ok(())
    }

    fn numbers(&self, store: Store) -> &Numbers {
        &self.stores[match store {
            Store::Weights => 0,
            Store::Gradients => 1,
            Store::Moment(which) => 2 + which,
        }]
    }

    pub fn count(&self) -> usize {
        self.places.len()
    }

    pub fn get(&self, store: Store, parameter: usize) -> &Array {
        &self.numbers(store).by_parameter[parameter]
    }

    /// A matrix in the type in which it is multiplied. As on the CPU, output layers stay in f32.
    pub fn factor(&self, weight: Node) -> &Array {
        let rounded =
            self.rounded.as_ref().filter(|_| self.places[weight.id].0.role == Role::Hidden);
        &rounded.unwrap_or(&self.stores[0]).by_parameter[weight.id]
    }

    pub fn write(&mut self, gpu: &mut Gpu, store: Store, values: Weights) -> Result<()> {
        if !matches!(store, Store::Weights) {
            self.prepare_training(gpu)?;
        }
        for (array, values) in self.numbers(store).by_parameter.iter().zip(values) {
            gpu.write(array, &values)?;
        }
        self.round(gpu)
    }

    fn round(&self, gpu: &Gpu) -> Result<()> {
        self.rounded.iter().try_for_each(|rounded| convert(gpu, &rounded.all, &self.stores[0].all))
    }

    pub fn clear_gradients(&self, gpu: &Gpu) -> Result<()> {
        self.stores.get(1).map_or(Ok(()), |gradients| gpu.clear(&gradients.all))
    }

    pub fn gradient_norm(&self, gpu: &mut Gpu) -> Result<f32> {
        // Statistics come last.
        let learned = self.groups.iter().rfind(|group| group.first.is_learned());
        let len = learned.map_or(0, |group| group.places.end);
        let sums = gpu.dirty((1, SUMMING.blocks), DType::F32)?;
        launch!(gpu, "sum_squares", SUMMING, &sums, &self.numbers(Store::Gradients).all, len)?;
        Ok(gpu.download(&sums)?.iter().sum::<f32>().sqrt())
    }

    pub fn update(&self, gpu: &Gpu, update: &Update) -> Result<()> {
        for Group { first, count, places } in &self.groups {
            let parts =
                self.stores.iter().map(|store| store.all.part(places.start, (1, places.len())));
            let [weights, gradients, means, squares] = &parts.collect::<Result<Vec<_>>>()?[..]
            else {
                unreachable!("a step follows a backward pass")
            };
            let (grid, kept, scale) =
                (Grid::of(places.len()), update.kept(first), update.gradient_scale);
            if !first.is_learned() {
                launch!(gpu, "nudge", grid, weights, gradients, STATISTIC_MOMENTUM, 1.0)?;
            } else if update.is_muon(first) {
                let x = gpu.dirty((1, places.len()), gpu.real)?;
                let (by_matrix, len) = (Grid { blocks: *count, ..SUMMING }, places.len() / count);
                let floor = NORM_FLOOR as f32;
                launch!(
                    gpu,
                    "muon_start",
                    by_matrix,
                    &x,
                    gradients,
                    means,
                    len,
                    scale,
                    MUON_MOMENTUM,
                    floor
                )?;
                let change = orthogonalise(gpu, x, *count, first.node)?;
                launch!(gpu, "nudge", grid, weights, &change, -update.muon_rate(first), kept)?;
            } else {
                let [betas, corrections] = [update.betas, update.corrections()].map(Argument::of);
                let rate = update.rate;
                launch!(
                    gpu,
                    "adamw",
                    grid,
                    weights,
                    gradients,
                    means,
                    squares,
                    scale,
                    betas,
                    corrections,
                    ADAM_EPSILON,
                    rate,
                    kept
                )?;
            }
        }
        self.clear_gradients(gpu)?;
        self.round(gpu)
    }
}

/// Newton-Schulz on `count` matrices of one shape, which lie evenly spaced in `all`.
fn orthogonalise(
    gpu: &Gpu,
    all: Array,
    count: usize,
    Node { rows, cols, .. }: Node,
) -> Result<Array> {
    let (stride, side) = (all.size() / count, rows.min(cols));
    let gram_stride = (side * side).next_multiple_of(ALIGNMENT);
    let mut turns = [all, gpu.zeros((1, count * stride), gpu.real)?];
    let grams = gpu.dirty((1, count * gram_stride), gpu.real)?;
    let all_squared = gpu.dirty((1, grams.size()), DType::F32)?;
    let [gram, squared] = [&grams, &all_squared].map(|all| all.first_of((side, side)));
    let [a, b, c] = NEWTON_SCHULZ;
    for _ in 0..NEWTON_SCHULZ_ROUNDS {
        let [x, next] = turns.each_ref().map(|all| all.first_of((rows, cols)));
        // The Gram matrix of the shorter side is the cheaper one.
        let (left, right) = if rows > cols { (x.t(), x.n()) } else { (x.n(), x.t()) };
        gpu.multiply_each(&gram, left, right, false, (count, [gram_stride, stride, stride]))?;
        gpu.multiply_each(&squared, gram.n(), gram.n(), false, (count, [gram_stride; 3]))?;
        launch!(
            gpu,
            "polynomial",
            Grid::of(grams.size()),
            &grams,
            &all_squared,
            side,
            gram_stride,
            a,
            b,
            c
        )?;
        if rows > cols {
            gpu.multiply_each(
                &next,
                x.n(),
                gram.n(),
                false,
                (count, [stride, stride, gram_stride]),
            )?;
        } else {
            gpu.multiply_each(
                &next,
                gram.n(),
                x.n(),
                false,
                (count, [stride, gram_stride, stride]),
            )?;
        }
        turns.reverse();
    }
    let [result, _] = turns;
    Ok(result)
}
