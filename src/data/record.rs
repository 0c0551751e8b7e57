//! One label as bytes, 63 of them for a typical position with five lines. `docs/formats.md` has
//! the layout.

use anyhow::{Context, Result, ensure};
use shakmaty::packed::{PackedSetup, PackedUciMove};
use shakmaty::{CastlingMode, Chess, EnPassantMode, Move, Position};

use crate::chess::{LAST_MOVES, Label, Score, Situation, has_legal_move, uci};

const HAS_GAME: u8 = 1;
const HAS_MOVE: u8 = 2;
const HAS_SCORE: u8 = 4;
const HAS_RATING: u8 = 8;
const HAS_LAST_MOVES: u8 = 16;
const HAS_POLICY: u8 = 32;
/// A probability is stored as so many parts of this.
const CERTAIN: f32 = u16::MAX as f32;
/// Centipawns are stored as they are up to here, and mate in `n` as `MATE - n`.
const MAX_CP: i32 = 30_000;
const MATE: i32 = 32_000;

pub fn write(label: &Label, bytes: &mut Vec<u8>) {
    let setup = label.situation.position.to_setup(EnPassantMode::Legal);
    let packed = PackedSetup::pack_standard(&setup).expect("a legal position can be packed");
    let flag = |is_present: bool, flag: u8| if is_present { flag } else { 0 };
    let flags = flag(label.game.is_some(), HAS_GAME)
        | flag(label.best.is_some(), HAS_MOVE)
        | flag(label.score.is_some(), HAS_SCORE)
        | flag(label.rating.is_some(), HAS_RATING)
        | flag(label.last_moves[0].is_some(), HAS_LAST_MOVES)
        | flag(!label.policy.is_empty(), HAS_POLICY);
    bytes.extend([flags, label.situation.repetitions, packed.as_bytes().len() as u8]);
    bytes.extend(packed.as_bytes());
    label.game.inspect(|game| bytes.extend(game.to_le_bytes()));
    label.best.inspect(|&best| bytes.extend(pack_move(best)));
    label.score.inspect(|&score| bytes.extend(pack_score(score)));
    label.rating.inspect(|rating| bytes.extend(rating.to_le_bytes()));
    if flags & HAS_LAST_MOVES != 0 {
        let known = label.last_moves.iter().map_while(|&played| played);
        bytes.push(known.clone().count() as u8);
        known.for_each(|played| bytes.extend(PackedUciMove::pack(played).to_bytes()));
    }
    if flags & HAS_POLICY != 0 {
        // No position has more than 218 moves.
        bytes.push(label.policy.len() as u8);
        for &(legal, share) in &label.policy {
            let parts = (share * CERTAIN).round() as u16;
            bytes.extend([pack_move(legal), parts.to_le_bytes()].as_flattened());
        }
    }
    for &(legal, score) in &label.ranked {
        bytes.extend([pack_move(legal), pack_score(score)].as_flattened());
    }
}

/// Any bytes give either an error or a legal position with legal moves.
pub fn read(mut bytes: &[u8]) -> Result<Label> {
    let [flags, repetitions, length] = take(&mut bytes)?;
    let packed = bytes.split_off(..length.into()).context("the record is cut short")?;
    let setup = PackedSetup::try_from_bytes(packed)?.unpack_standard()?;
    let position: Chess =
        setup.position(CastlingMode::Standard).ok().context("the position is not legal")?;
    let next_move = |bytes: &mut &[u8]| {
        anyhow::Ok(PackedUciMove::from_bytes(take(bytes)?).unpack().to_move(&position)?)
    };
    let next_score = |bytes: &mut &[u8]| take(bytes).map(unpack_score);

    let game =
        (flags & HAS_GAME != 0).then(|| take(&mut bytes).map(u64::from_le_bytes)).transpose()?;
    let best = (flags & HAS_MOVE != 0).then(|| next_move(&mut bytes)).transpose()?;
    let score = (flags & HAS_SCORE != 0).then(|| next_score(&mut bytes)).transpose()?;
    let rating =
        (flags & HAS_RATING != 0).then(|| take(&mut bytes).map(u16::from_le_bytes)).transpose()?;
    let count = |flag: u8, bytes: &mut &[u8]| match flags & flag {
        0 => Ok(0),
        _ => take(bytes).map(|[count]| usize::from(count)),
    };
    let mut last_moves = [None; LAST_MOVES];
    for played in
        last_moves.get_mut(..count(HAS_LAST_MOVES, &mut bytes)?).context("too many last moves")?
    {
        *played = Some(PackedUciMove::from_bytes(take(&mut bytes)?).unpack());
    }
    let policy = (0..count(HAS_POLICY, &mut bytes)?)
        .map(|_| {
            Ok((next_move(&mut bytes)?, f32::from(u16::from_le_bytes(take(&mut bytes)?)) / CERTAIN))
        })
        .collect::<Result<_>>()?;
    let mut ranked = Vec::with_capacity(bytes.len() / 4);
    while !bytes.is_empty() {
        ranked.push((next_move(&mut bytes)?, next_score(&mut bytes)?));
    }
    ensure!(best.is_some() || has_legal_move(&position), "the position has no legal move");
    let situation = Situation { position, repetitions };
    Ok(Label { situation, game, best, score, ranked, policy, rating, last_moves })
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N]> {
    let (taken, rest) = bytes.split_first_chunk().context("the record is cut short")?;
    *bytes = rest;
    Ok(*taken)
}

fn pack_move(legal: Move) -> [u8; 2] {
    PackedUciMove::pack(uci(legal)).to_bytes()
}

fn pack_score(score: Score) -> [u8; 2] {
    let longest = MATE - MAX_CP - 1;
    let packed = match score {
        Score::Cp(cp) => cp.clamp(-MAX_CP, MAX_CP),
        Score::Mate(moves @ 1..) => MATE - moves.min(longest),
        Score::Mate(moves) => -MATE - moves.max(-longest),
    };
    (packed as i16).to_le_bytes()
}

fn unpack_score(bytes: [u8; 2]) -> Score {
    match i32::from(i16::from_le_bytes(bytes)) {
        cp if cp.abs() <= MAX_CP => Score::Cp(cp),
        mate => Score::Mate(mate.signum() * MATE - mate),
    }
}

#[cfg(test)]
mod tests {
    use rand::Rng;

    use super::*;
    use crate::chess::{fen, random_labels};
    use crate::support::random::generator;

    #[test]
    fn every_label_survives_packing() {
        for label in random_labels(3000, 8) {
            let mut bytes = Vec::new();
            write(&label, &mut bytes);
            let unpacked = read(&bytes).unwrap();
            assert_eq!(fen(&unpacked.situation.position), fen(&label.situation.position));
            assert_eq!(unpacked, label);
        }
    }

    #[test]
    fn altered_bytes_fail_cleanly_or_give_a_legal_label() {
        let mut rng = generator([9]);
        let mut failures = 0;
        for label in random_labels(20_000, 9) {
            let mut bytes = Vec::new();
            write(&label, &mut bytes);
            let place = rng.random_range(0..bytes.len());
            bytes[place] = rng.random();
            bytes.truncate(rng.random_range(0..200));
            match read(&bytes) {
                Ok(Label { situation, ranked, .. }) => {
                    assert!(ranked.iter().all(|&(legal, _)| situation.position.is_legal(legal)));
                }
                Err(_) => failures += 1,
            }
        }
        assert!((5000..19_000).contains(&failures), "{failures}");
    }
}
