// What the network and Stockfish think of the position in view.

import { call, latestOnly } from './api.js';
import { $, element, turnOf } from './dom.js';

const ROWS = 6;

const percent = (share) => `${Math.round(100 * share)}%`;
const chances = (value) => percent((value + 1) / 2);

export class Insight {
  #board;
  #fen;
  #verdicts = {};

  constructor(board) {
    this.#board = board;
  }

  /** Asks about the stage after `ply` half-moves, whose FEN is `fen`. */
  ask(fen, ply, hasStockfish) {
    if (fen === this.#fen) return;
    this.#fen = fen;
    this.#board.annotate([]);
    $('#stockfish-bar').hidden = !hasStockfish;
    this.#askNetwork(ply);
    if (hasStockfish) this.#askStockfish(ply);
  }

  clear() {
    this.#fen = undefined;
    this.#board.annotate([]);
  }

  #askNetwork = latestOnly(async (ply) => {
    const { fen, value, moves } = await call('analyse', { ply });
    if (fen !== this.#fen) return;
    this.#showVerdict('network', 'Network', value);
    this.#showMoves(moves.slice(0, ROWS));
  });

  #askStockfish = latestOnly(async (ply) => {
    const { fen, value, cp, mate, san } = await call('analyse', { ply, stockfish: true });
    if (fen !== this.#fen) return;
    const sign = turnOf(fen) === 'white' ? 1 : -1;
    const pawns = ((sign * cp) / 100).toLocaleString('en', { signDisplay: 'exceptZero', maximumFractionDigits: 1 });
    this.#showVerdict('stockfish', 'Stockfish', value, san && ` (${mate ? `#${sign * mate}` : pawns}, ${san})`);
  });

  #showVerdict(judge, name, value, detail = '') {
    const forWhite = turnOf(this.#fen) === 'white' ? value : -value;
    const bar = $(`#${judge}-bar`);
    this.#verdicts[judge] = bar.title = `${name}: White ${chances(forWhite)}${detail}`;
    bar.ariaValueNow = Math.round(50 * (forWhite + 1));
    bar.firstElementChild.style.height = chances(forWhite);
    $('#verdicts').textContent = [this.#verdicts.network, this.#verdicts.stockfish].filter(Boolean).join('\n');
  }

  #showMoves(moves) {
    const fen = this.#fen;
    const choose = (chosen) => {
      rows.forEach((row, rank) => row.classList.toggle('chosen', moves[rank] === chosen));
      if (fen === this.#fen) this.#board.annotate(moves, chosen);
    };
    const rows = moves.map((move) => {
      const bar = element('div');
      bar.style.width = percent(move.policy);
      const cells = [move.san, percent(move.policy), bar, move.value === null ? '' : chances(move.value)];
      const [enter, leave] = [() => choose(move), () => choose()];
      const events = { onmouseenter: enter, onfocus: enter, onmouseleave: leave, onblur: leave };
      return element('tr', { tabIndex: 0, ...events }, ...cells.map((cell) => element('td', {}, cell)));
    });
    // The table keeps its height, so that the page does not jump from move to move.
    const blank = () => element('tr', {}, element('td', { colSpan: 4 }, '\u00a0'));
    $('#candidates').replaceChildren(...rows, ...Array.from({ length: ROWS - rows.length }, blank));
    if (moves.length) $('#gaze-hint').hidden = !moves[0].attention;
    choose();
  }
}
