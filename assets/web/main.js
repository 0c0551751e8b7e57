// The game, as the server holds it, and the stage of it that is in view.

import { call, latestOnly } from './api.js';
import { Board } from './board.js';
import { showLearning, wireGameDialogs, wireTraining } from './dialogs.js';
import { $, element, opposite, say } from './dom.js';
import { showGraph } from './graph.js';
import { Insight } from './insight.js';
import { showMoves, showPlayers, showTags } from './scoresheet.js';

/** A reply that came sooner would cut into the move before it. */
const REPLY_MS = 220;
const WATCHED_REPLY_MS = 600;

let state;
/** The half-moves played in the stage that is in view. */
let ply = 0;
let review = [];
let orientation = 'white';
let isPaused = false;
let isAwaitingReply = false;
/** Changes to the game go one at a time, so that answers come in the order asked. */
let changes = Promise.resolve();

const board = new Board((move) => (move ? play(move) : showBoard()));
const insight = new Insight(board);
const lastPly = () => state.history.length - 1;
const isHuman = (color) => [color, 'both'].includes(state.humanColor);
const showsThoughts = () => $('#shows-thoughts').checked;
const complain = (error) => say($('#notice'), error.message);

/** Changes the game, and throws if the server refuses. */
function change(route, body, leastMs = 0) {
  const changed = changes.then(async () => {
    const [next] = await Promise.all([call(route, body), new Promise((wake) => setTimeout(wake, leastMs))]);
    adopt(next, route);
  });
  changes = changed.catch(() => {});
  return changed;
}

function adopt(next, route) {
  const follows = route !== 'reply' || ply === lastPly();
  state = next;
  ply = follows ? lastPly() : Math.min(ply, lastPly());
  if (route === 'new' || route === 'state') {
    orientation = state.humanColor === 'black' ? 'black' : 'white';
    isPaused = false;
  }
  if (route === 'reply') isAwaitingReply = false;
  if (route !== 'reply' || state.warning) say($('#notice'), state.warning);
  showTags(state.tags);
  showLearning(state.learning);
  keepReview(review);
  show();
  askForReview();
  askForReply();
}

function askForReply() {
  if (isAwaitingReply || isPaused || state.result || isHuman(state.turn)) return;
  isAwaitingReply = true;
  change('reply', {}, state.humanColor === 'none' ? WATCHED_REPLY_MS : REPLY_MS).catch((error) => {
    isAwaitingReply = false;
    complain(error);
  });
}

/** Keeps the part of a review that is about the game on the board. */
function keepReview(stages) {
  const differs = stages.findIndex(({ fen }, at) => fen !== state.history[at]?.fen);
  review = differs < 0 ? stages : stages.slice(0, differs);
}

const askForReview = latestOnly(async () => {
  if (!showsThoughts()) return;
  keepReview((await call('review')).stages);
  showProgress();
});

/** Says whether the move was made. */
function play(move) {
  const refused = (error) => {
    complain(error);
    showBoard();
    return false;
  };
  return change('move', { move, reply: false }).then(() => true, refused);
}

function view(wanted) {
  ply = Math.max(0, Math.min(wanted, lastPly()));
  show();
}

function show() {
  const { fen } = state.history[ply];
  document.body.classList.toggle('hides-thoughts', !showsThoughts());
  document.body.classList.toggle('flipped', orientation === 'black');
  showBoard();
  showPlayers(state, fen, orientation);
  showProgress();
  showControls();
  $('#fen').value = fen;
  if (showsThoughts()) insight.ask(fen, ply, state.hasStockfish);
  else insight.clear();
}

function showBoard() {
  const isOpen = ply === lastPly() && !state.result;
  const mover = isOpen ? [state.turn, opposite(state.turn)].find(isHuman) : undefined;
  board.show(state.history[ply], { orientation, mover, legal: mover === state.turn ? state.legalMoves : [] });
}

function showProgress() {
  showMoves(state.history, showsThoughts() ? review : [], ply, view);
  showGraph(review, ply, view);
}

function status() {
  if (state.result) return `${state.ending}. ${state.result.replaceAll('1/2', '½')}`;
  if (ply < lastPly()) return 'You are looking back. Press End to return.';
  if (!isHuman(state.turn)) return isPaused ? 'Paused.' : 'Thinking…';
  const check = state.history[ply].check ? 'Check. ' : '';
  if (state.humanColor !== 'both') return `${check}Your move.`;
  return `${check}${state.turn === 'white' ? 'White' : 'Black'} to move.`;
}

function showControls() {
  const watches = state.humanColor === 'none';
  Object.assign($('#status'), { textContent: status(), className: state.result ? 'result' : '' });
  $('#first').disabled = $('#back').disabled = ply === 0;
  $('#last').disabled = $('#forward').disabled = ply === lastPly();
  $('#undo').hidden = $('#resign').hidden = $('#typed').hidden = watches;
  $('#undo').disabled = !state.canUndo;
  $('#resign').disabled = Boolean(state.result);
  Object.assign($('#pause'), { hidden: !watches, disabled: Boolean(state.result), textContent: isPaused ? 'Go on' : 'Pause' });
}

function flip() {
  orientation = opposite(orientation);
  show();
}

function copy(button, text) {
  const label = button.textContent;
  const confirm = () => {
    Object.assign(button, { textContent: 'Copied', disabled: true });
    setTimeout(() => Object.assign(button, { textContent: label, disabled: false }), 900);
  };
  navigator.clipboard.writeText(text).then(confirm, complain);
}

function savePgn() {
  const href = URL.createObjectURL(new Blob([state.pgn], { type: 'application/x-chess-pgn' }));
  element('a', { href, download: 'game.pgn' }).click();
  URL.revokeObjectURL(href);
}

const clicks = {
  first: () => view(0),
  back: () => view(ply - 1),
  forward: () => view(ply + 1),
  last: () => view(Infinity),
  flip,
  undo: () => change('undo', {}).catch(complain),
  resign: () => change('resign', {}).catch(complain),
  pause: () => {
    isPaused = !isPaused;
    showControls();
    askForReply();
  },
  'copy-fen': ({ target }) => copy(target, $('#fen').value),
  'copy-pgn': ({ target }) => copy(target, state.pgn),
  'save-pgn': savePgn,
};
const keys = { ArrowLeft: 'back', ArrowRight: 'forward', ArrowUp: 'first', Home: 'first', ArrowDown: 'last', End: 'last', f: 'flip' };

function wire() {
  Object.entries(clicks).forEach(([id, action]) => ($(`#${id}`).onclick = action));
  document.onkeydown = (event) => {
    const { target, key, ctrlKey, metaKey, altKey } = event;
    // The box for moves gives up the arrow keys while it is empty, but never a letter.
    const isTyping = target.matches('#typed input') ? target.value || key === 'f' : target.matches('dialog *, select, input:not([type=checkbox])');
    if (isTyping || ctrlKey || metaKey || altKey || !(key in keys)) return;
    event.preventDefault();
    clicks[keys[key]]();
  };
  $('#typed').onsubmit = async (event) => {
    event.preventDefault();
    const box = $('#typed input');
    const typed = box.value;
    box.value = '';
    if (typed.trim() && !(await play(typed))) box.value ||= typed;
  };
  $('#shows-thoughts').onchange = () => {
    localStorage.setItem('hidesThoughts', showsThoughts() ? '' : 'yes');
    show();
    askForReview();
  };
  $('#fen').onfocus = ({ target }) => target.select();
  window.onresize = showProgress;
  wireGameDialogs(state, (game) => change('new', { ...game, reply: false }), () => state.history[ply].fen);
  wireTraining(complain);
}

$('#shows-thoughts').checked = !localStorage.getItem('hidesThoughts');
change('state').then(wire, complain);
