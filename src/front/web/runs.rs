//! The page that compares training runs.

use std::path::PathBuf;

use xxhash_rust::xxh3::xxh3_64;

use crate::formats::chart::escaped;
use crate::train::{History, report};

/// As many as there are colours.
const SHOWN_AT_FIRST: usize = 8;

/// The runs that `query` names, among those in `folders`. A query holds only hashes, never a path.
pub fn page(folders: &[PathBuf], query: &str) -> String {
    let inside = |folder: &PathBuf| {
        folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
    };
    let mut paths: Vec<PathBuf> =
        folders.iter().flat_map(inside).chain(folders.iter().cloned()).collect();
    paths.sort();
    paths.dedup();
    let (mut shown, mut choices) = (Vec::new(), String::new());
    for run in paths.iter().filter_map(|path| History::read(path)) {
        let key = format!("{:016x}", xxh3_64(run.name.as_bytes()));
        let is_shown =
            if query.is_empty() { shown.len() < SHOWN_AT_FIRST } else { query.contains(&key) };
        let (name, checked) = (escaped(&run.name), if is_shown { " checked" } else { "" });
        choices += &format!(
            r#"<label><input type="checkbox" name="run" value="{key}"{checked}> {name}</label>"#
        );
        shown.extend(is_shown.then_some(run));
    }
    let form = match choices.is_empty() {
        true => "<p>No run was found. Start the server with <code>--runs DIR</code>, or train into <code>runs/</code>.".into(),
        false => format!("<form>{choices}<button>Compare</button></form>"),
    };
    report::page("Training runs", &format!(r#"<a href="/">Back to the board</a>{form}"#), &shown)
}
