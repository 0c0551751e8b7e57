//! The numbers in a graph that come from its positions and labels, for another framework to use.

use std::any::Any;
use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Attention, Gather, Graph, Input, Pick, PolicyLoss, ValueLoss};

impl Graph {
    /// By kind of operation, what each one holds, in order. Layers that share a pairing give it once.
    pub fn constants(&self) -> BTreeMap<&'static str, Vec<Value>> {
        let mut constants = BTreeMap::<_, Vec<_>>::new();
        for (kind, held) in self.ops.iter().filter_map(|op| held_by(&**op)) {
            let of_kind = constants.entry(kind).or_default();
            if kind != "pairings" || of_kind.last() != Some(&held) {
                of_kind.push(held);
            }
        }
        constants
    }
}

fn held_by(op: &dyn Any) -> Option<(&'static str, Value)> {
    Some(if let Some(Gather { ids, ids_per_row, .. }) = op.downcast_ref() {
        let signed: Vec<i32> = ids.iter().map(|id| id.cast_signed()).collect();
        ("ids", json!(signed.chunks(*ids_per_row).collect::<Vec<_>>()))
    } else if let Some(Input { values, cols }) = op.downcast_ref() {
        ("inputs", json!(values.chunks(*cols).collect::<Vec<_>>()))
    } else if let Some(Attention { pairing, .. }) = op.downcast_ref() {
        let geometry = &pairing.geometry;
        let links: Vec<_> =
            geometry.links.iter().map(|link| [link.query, link.key, link.column]).collect();
        (
            "pairings",
            json!({"query_codes": geometry.query_codes, "key_codes": geometry.key_codes, "links": links}),
        )
    } else if let Some(Pick { places, .. }) = op.downcast_ref() {
        ("places", json!(places))
    } else if let Some(PolicyLoss { target, .. }) = op.downcast_ref() {
        ("policy_targets", json!(target))
    } else {
        ("value_targets", json!(op.downcast_ref::<ValueLoss>()?.target))
    })
}
