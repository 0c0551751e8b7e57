//! Writing files so that a crash or a second process cannot damage them.

use std::fs::{self, File, TryLockError};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

/// `path` with `suffix` added to its last component.
pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.components().as_path().as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Creates the folder that will hold `path`.
pub fn create_parent(path: &Path) -> Result<()> {
    let parent = path.parent().unwrap_or(Path::new(""));
    fs::create_dir_all(parent).with_context(|| format!("cannot create {}", parent.display()))
}

/// Replaces `path` in one step: a reader sees the old bytes or the new, never a part.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    replace_with(path, |file| Ok(file.write_all(bytes)?))
}

/// Like [`write_atomically`], with whatever `write` writes.
pub fn replace_with(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<File>) -> Result<()>,
) -> Result<()> {
    create_parent(path)?;
    let partial = with_suffix(path, ".partial");
    let replace = || {
        let mut file = BufWriter::new(File::create(&partial)?);
        write(&mut file)?;
        file.into_inner()?.sync_data()?;
        anyhow::Ok(fs::rename(&partial, path)?)
    };
    replace()
        .inspect_err(|_| drop(fs::remove_file(&partial)))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Opens `path` to read and append, for this process alone until the file is dropped.
pub fn open_exclusively(path: &Path) -> Result<File> {
    create_parent(path)?;
    let file = File::options()
        .read(true)
        .append(true)
        .create(true)
        .open(path)
        .with_context(|| format!("cannot write {}", path.display()))?;
    // Some network file systems have no locks, which is no reason to refuse the job.
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        bail!("another chessformer process is writing {}", path.display());
    }
    Ok(file)
}

/// Reads a whole text, as any editor saves it.
pub fn read_text(path: &Path) -> Result<String> {
    Ok(encoding_rs::UTF_8.decode(&read(path)?).0.into_owned())
}

/// Reads a whole file, naming it on failure.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Refuses an output that is one of the inputs, under any name.
pub fn keep_apart(output: &Path, inputs: impl IntoIterator<Item: AsRef<Path>>) -> Result<()> {
    // Opening a pipe to compare it would wait for its other end.
    for input in inputs.into_iter().filter(|input| output.is_file() && input.as_ref().is_file()) {
        if same_file::is_same_file(output, input).unwrap_or(false) {
            bail!("{} is also an input; choose another output", output.display());
        }
    }
    Ok(())
}
