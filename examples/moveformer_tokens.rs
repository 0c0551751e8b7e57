//! Prints `moveformer`'s input for each FEN on standard input, as a line of JSON. The PyTorch twin
//! in `scripts/` reads it, so that the features are written once.

use std::io::{BufWriter, Write, stdin, stdout};

use chessformer::chess::{parse_fen, uci};
use chessformer::encode::pieces::{MOVE_FEATURES, PIECE_FEATURES, Tokens};
use chessformer::ops::Pairing;
use serde_json::{Value, json};

fn geometry(Pairing { geometry, .. }: &Pairing) -> Value {
    let links: Vec<_> =
        geometry.links.iter().map(|link| [link.query, link.key, link.column]).collect();
    json!({"query_codes": geometry.query_codes, "key_codes": geometry.key_codes, "links": links})
}

fn main() -> anyhow::Result<()> {
    let mut output = BufWriter::new(stdout().lock());
    for line in stdin().lines() {
        let mut tokens = Tokens::default();
        tokens.push(&parse_fen(&line?)?.position);
        let described = json!({
            "piece_ids": tokens.piece_ids.chunks(PIECE_FEATURES.len()).collect::<Vec<_>>(),
            "move_ids": tokens.move_ids.chunks(MOVE_FEATURES.len()).collect::<Vec<_>>(),
            "movers": tokens.movers,
            "moves": tokens.moves.iter().map(|&legal| uci(legal).to_string()).collect::<Vec<_>>(),
            "among_pieces": geometry(&tokens.among_pieces),
            "moves_to_pieces": geometry(&tokens.moves_to_pieces),
        });
        writeln!(output, "{described}")?;
    }
    Ok(output.flush()?)
}
