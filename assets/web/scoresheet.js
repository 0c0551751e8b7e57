// The players, the list of moves, and what is said of the move in view.

import { $, element, opposite, say, turnOf } from './dom.js';

const SIGNS = { inaccuracy: '?!', mistake: '?', blunder: '??' };
const PAWNS = { p: 1, n: 3, b: 3, r: 5, q: 9 };

function whiteLead(fen) {
  const worth = (letter) => (PAWNS[letter.toLowerCase()] ?? 0) * (letter in PAWNS ? -1 : 1);
  return [...fen.split(' ')[0]].reduce((sum, letter) => sum + worth(letter), 0);
}

export function showPlayers(state, fen, orientation) {
  for (const [row, color] of [[$('#bottom-player'), orientation], [$('#top-player'), opposite(orientation)]]) {
    const lead = whiteLead(fen) * (color === 'white' ? 1 : -1);
    row.className = `player ${color} ${!state.result && turnOf(fen) === color ? 'to-move' : ''}`;
    row.querySelector('span').textContent = state.players[color];
    row.querySelector('small').textContent = lead > 0 ? `+${lead}` : '';
  }
}

/** `review` has an entry for each stage that has been judged. `onSelect` gets a number of half-moves. */
export function showMoves(history, review, ply, onSelect) {
  const cells = history.slice(1).flatMap(({ san }, before) => {
    const { fen } = history[before];
    const fault = review[before + 1]?.fault;
    const className = `${fault ?? ''} ${before + 1 === ply ? 'current' : ''}`;
    const move = element('button', { className, tabIndex: -1, onclick: () => onSelect(before + 1) }, san + (SIGNS[fault] ?? ''));
    const number = element('span', { className: 'number' }, fen.split(' ')[5]);
    if (turnOf(fen) === 'white') return [number, move];
    return before === 0 ? [number, element('span', {}, '…'), move] : [move];
  });
  const list = $('#moves');
  list.replaceChildren(...cells);
  list.scrollTop = (list.querySelector('.current')?.offsetTop ?? 0) - list.clientHeight / 2;
  say($('#remark'), [review[ply]?.advice, history[ply].comment].filter(Boolean).join(' '));
}

export function showTags(tags) {
  $('#tags').replaceChildren(...tags.flatMap(([name, value]) => [element('dt', {}, name), element('dd', {}, value)]));
}
