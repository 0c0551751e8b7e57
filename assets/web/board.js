// The board: moving pieces, the promotion picker, arrows and highlights.

import { Chessground } from './chessground/chessground.min.js';
import { $, element, turnOf } from './dom.js';

const PROMOTIONS = { q: 'queen', n: 'knight', r: 'rook', b: 'bishop' };
const CASTLING_ROOKS = { e1g1: 'h1', e1c1: 'a1', e8g8: 'h8', e8c8: 'a8' };
const LEAST_POLICY_DRAWN = 0.04;
const GAZE_SHADES = 4;

export const squaresOf = (uci) => [uci.slice(0, 2), uci.slice(2, 4)];

export class Board {
  #ground;
  #legal = [];

  /** `onMove` gets a move in UCI, or nothing if a promotion was called off. */
  constructor(onMove) {
    const after = async (from, to) => {
      const promotes = this.#legal.includes(`${from}${to}q`);
      const letter = promotes ? await this.#pickPromotion(to) : '';
      onMove(letter === undefined ? undefined : from + to + letter);
    };
    this.#ground = Chessground($('#board'), {
      movable: { free: false, color: undefined, events: { after } },
      disableContextMenu: true,
    });
  }

  /** Shows a stage of the game. `mover` is the colour that may be picked up, if any. */
  show({ fen, uci, check }, { orientation, mover, legal }) {
    $('#promotion').click();
    this.#legal = legal;
    const dests = new Map();
    this.#ground.set({ fen, orientation });
    for (const move of legal) {
      const [from, to] = squaresOf(move);
      const rook = this.#ground.state.pieces.get(from)?.role === 'king' && CASTLING_ROOKS[move];
      dests.set(from, [...new Set([...(dests.get(from) ?? []), to, rook || to])]);
    }
    this.#ground.set({
      turnColor: turnOf(fen),
      check,
      lastMove: uci ? squaresOf(uci) : undefined,
      movable: { color: mover, dests },
    });
    if (!mover) this.#ground.cancelPremove();
    else if (legal.length) this.#ground.playPremove();
  }

  /** An arrow for each likely move, or for `chosen` alone with the pieces that it attends to. */
  annotate(moves, chosen) {
    const drawn = chosen ? [chosen] : moves.filter(({ policy }) => policy >= LEAST_POLICY_DRAWN);
    const arrows = drawn.map(({ uci, policy }, rank) => {
      const [orig, dest] = squaresOf(uci);
      const lineWidth = Math.round(3 + 14 * Math.sqrt(policy));
      return { orig, dest, brush: rank === 0 ? 'blue' : 'paleBlue', modifiers: { lineWidth } };
    });
    const shares = Object.entries(chosen?.attention ?? {});
    // Every piece gets some attention, so only those above the mean are shaded.
    const mean = shares.reduce((sum, [, share]) => sum + share, 0) / shares.length;
    const most = Math.max(...shares.map(([, share]) => share));
    const shades = shares.map(([square, share]) => [square, Math.ceil(GAZE_SHADES * ((share - mean) / (most - mean)))]);
    const custom = new Map(shades.filter(([, shade]) => shade > 0).map(([square, shade]) => [square, `gaze-${shade}`]));
    this.#ground.set({ highlight: { custom }, drawable: { autoShapes: arrows } });
  }

  #pickPromotion(square) {
    const picker = $('#promotion');
    const color = square[1] === '8' ? 'white' : 'black';
    const { orientation } = this.#ground.state;
    const file = 'abcdefgh'.indexOf(square[0]);
    return new Promise((resolve) => {
      const buttons = Object.entries(PROMOTIONS).map(([value, role], place) => {
        const button = element('button', { value, ariaLabel: role }, element('piece', { className: `${color} ${role}` }));
        button.style.left = `${12.5 * (orientation === 'white' ? file : 7 - file)}%`;
        button.style[color === orientation ? 'top' : 'bottom'] = `${12.5 * place}%`;
        return button;
      });
      picker.replaceChildren(...buttons);
      picker.hidden = false;
      buttons[0].focus({ preventScroll: true });
      const close = (letter) => {
        Object.assign(picker, { hidden: true, onclick: null, onkeydown: null });
        resolve(letter);
      };
      picker.onclick = ({ target }) => close(target.closest('button')?.value);
      picker.onkeydown = ({ key }) => key === 'Escape' && close();
    });
  }
}
