//! The processes of a data-parallel run. Started by `mpirun` or `srun`, each learns a part of every
//! batch; the first one leads, and alone touches the run folder. A lone process is a cluster of one.

use std::ops::Range;

use anyhow::Result;

use crate::ops::{Backend, Store};

/// One of these is set in each process that an MPI launcher starts.
const LAUNCH_VARIABLES: [&str; 3] = ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"];

#[derive(Clone, Copy)]
pub struct Cluster {
    rank: usize,
    pub size: usize,
    /// Its rank among the processes of its own machine.
    pub local_rank: usize,
}

impl Cluster {
    pub const ALONE: Self = Self { rank: 0, size: 1, local_rank: 0 };

    /// Runs a job in the cluster that this process was started in. A job that fails leaves without
    /// a farewell, so that the launcher stops the others.
    pub fn run<T>(job: impl FnOnce(Self) -> Result<T>) -> Result<T> {
        if LAUNCH_VARIABLES.iter().any(|name| std::env::var_os(name).is_some()) {
            return transport::run(job);
        }
        job(Self::ALONE)
    }

    pub fn is_leader(self) -> bool {
        self.rank == 0
    }

    /// This process's part of a batch: whole slices, so that they are those of a lone process.
    pub fn part(self, batch_size: usize, slice_len: usize) -> Range<usize> {
        let slices = batch_size.div_ceil(slice_len);
        let start = |rank: usize| (rank * slices).div_ceil(self.size) * slice_len;
        start(self.rank).min(batch_size)..start(self.rank + 1).min(batch_size)
    }

    /// The leader's values, for all.
    pub fn broadcast<T: bytemuck::Pod>(self, mut values: Vec<T>) -> Vec<T> {
        if self.size > 1 {
            let mut len = values.len();
            transport::broadcast(bytemuck::bytes_of_mut(&mut len));
            values.resize(len, T::zeroed());
            transport::broadcast(bytemuck::cast_slice_mut(&mut values));
        }
        values
    }

    /// Gives every process the sum of all gradients, and returns whether all are `sound`.
    pub fn add_gradients(self, backend: &mut dyn Backend, sound: bool) -> Result<bool> {
        if self.size == 1 {
            return Ok(sound);
        }
        let mut gradients = backend.read(Store::Gradients)?;
        let mut own = gradients.concat();
        own.push(f32::from(!sound));
        let mut sums = transport::sum(&own).into_iter();
        gradients.iter_mut().flatten().zip(&mut sums).for_each(|(own, sum)| *own = sum);
        backend.write(Store::Gradients, gradients)?;
        Ok(sums.next() == Some(0.0))
    }
}

#[cfg(feature = "mpi")]
mod transport {
    use anyhow::{Context, Result};
    use mpi::collective::SystemOperation;
    use mpi::topology::SimpleCommunicator;
    use mpi::traits::{Communicator, CommunicatorCollectives, Root};

    use super::Cluster;

    pub fn run<T>(job: impl FnOnce(Cluster) -> Result<T>) -> Result<T> {
        let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Funneled)
            .context("MPI cannot be started twice")?;
        let (universe, world) =
            (std::mem::ManuallyDrop::new(universe), SimpleCommunicator::world());
        let local_rank = world.split_shared(world.rank()).rank() as usize;
        let result =
            job(Cluster { rank: world.rank() as usize, size: world.size() as usize, local_rank })?;
        drop(std::mem::ManuallyDrop::into_inner(universe));
        Ok(result)
    }

    pub fn broadcast(bytes: &mut [u8]) {
        SimpleCommunicator::world().process_at_rank(0).broadcast_into(bytes);
    }

    pub fn sum(own: &[f32]) -> Vec<f32> {
        let mut sums = vec![0.0; own.len()];
        SimpleCommunicator::world().all_reduce_into(own, &mut sums[..], SystemOperation::sum());
        sums
    }
}

#[cfg(not(feature = "mpi"))]
mod transport {
    use anyhow::Result;

    use super::Cluster;

    /// Slurm sets the variables for any job step, so each process is taken to have a job of its own.
    pub fn run<T>(job: impl FnOnce(Cluster) -> Result<T>) -> Result<T> {
        let is_shared = std::env::var("OMPI_COMM_WORLD_SIZE").is_ok_and(|size| size != "1");
        anyhow::ensure!(!is_shared, "this build has no MPI support; build with --features mpi");
        job(Cluster::ALONE)
    }

    pub fn broadcast(_: &mut [u8]) {
        unreachable!("without MPI a process is alone")
    }

    pub fn sum(_: &[f32]) -> Vec<f32> {
        unreachable!("without MPI a process is alone")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_are_whole_slices_that_make_up_the_batch() {
        for (size, batch_size, slice_len) in [(1, 256, 16), (2, 256, 16), (3, 100, 16), (4, 7, 2)] {
            let part = |rank| Cluster { rank, size, local_rank: 0 }.part(batch_size, slice_len);
            assert!(
                (0..size).map(part).all(|part| !part.is_empty() && part.start % slice_len == 0)
            );
            assert!((0..size).flat_map(part).eq(0..batch_size));
        }
    }
}
