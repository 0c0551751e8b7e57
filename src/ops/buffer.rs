//! Cache-aligned memory that each thread recycles, so that a step allocates nothing and stays warm.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

use bytemuck::{Pod, Zeroable};

const LINE_FLOATS: usize = 16;
/// Buffers up to `2^(CLASSES - 1)` cache lines (4 MB) are recycled.
const CLASSES: usize = 17;
/// Bounds a thread that frees what other threads allocate.
const KEPT_PER_CLASS: usize = 256;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([f32; LINE_FLOATS]);

thread_local! {
    static FREE: RefCell<[Vec<Vec<Line>>; CLASSES]> = RefCell::default();
}

#[derive(Default)]
pub struct Buffer {
    lines: Vec<Line>,
    len: usize,
}

impl Buffer {
    /// A buffer with whatever its last user left in it.
    pub fn dirty(len: usize) -> Self {
        let class = len.div_ceil(LINE_FLOATS).next_power_of_two().ilog2() as usize;
        if class >= CLASSES {
            return Self::exact(len);
        }
        let recycled = FREE.with_borrow_mut(|free| free[class].pop());
        Self { lines: recycled.unwrap_or_else(|| vec![Line::zeroed(); 1 << class]), len }
    }

    /// Zeros with no spare room, for what lives as long as the model.
    pub fn exact(len: usize) -> Self {
        Self { lines: vec![Line::zeroed(); len.div_ceil(LINE_FLOATS)], len }
    }

    /// A copy with no spare room.
    pub fn lasting(values: &[f32]) -> Self {
        let mut buffer = Self::exact(values.len());
        buffer.copy_from_slice(values);
        buffer
    }

    pub fn zeros(len: usize) -> Self {
        let mut buffer = Self::dirty(len);
        buffer.fill(0.0);
        buffer
    }

    pub fn copy_of(values: &[f32]) -> Self {
        let mut buffer = Self::dirty(values.len());
        buffer.copy_from_slice(values);
        buffer
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if !self.lines.len().is_power_of_two() {
            return;
        }
        // A thread that is ending has no list left, and the memory is simply freed.
        let _ = FREE.try_with(|free| {
            let mut free = free.borrow_mut();
            let class = free.get_mut(self.lines.len().ilog2() as usize);
            if let Some(class) = class.filter(|class| class.len() < KEPT_PER_CLASS) {
                class.push(std::mem::take(&mut self.lines));
            }
        });
    }
}

impl Deref for Buffer {
    type Target = [f32];

    #[inline(always)]
    fn deref(&self) -> &[f32] {
        &bytemuck::cast_slice(&self.lines)[..self.len]
    }
}

impl DerefMut for Buffer {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut bytemuck::cast_slice_mut(&mut self.lines)[..self.len]
    }
}
