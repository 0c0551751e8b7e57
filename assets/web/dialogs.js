// The forms: a new game, an import, and training the classic player.

import { call } from './api.js';
import { $, element, say } from './dom.js';

const LEVELS = ['easy', 'medium', 'hard', 'max'];
const POLL_MS = 200;
/** Enough for the first game of any file, and less than the server takes. */
const IMPORT_BYTES = 300_000;

/** `submit` gets the form's fields. If it throws, the dialog stays open and says why. */
function wire(dialog, submit) {
  const form = dialog.querySelector('form');
  const alert = form.querySelector('[role=alert]');
  form.querySelector('[value=cancel]').onclick = () => dialog.close();
  dialog.onclose = () => say(alert);
  form.onsubmit = (event) => {
    event.preventDefault();
    submit(Object.fromEntries(new FormData(form))).then(() => dialog.close(), (error) => say(alert, error.message));
  };
  return form.elements;
}

/** `start` begins a game from the fields of /api/new. `viewedFen` gives the position in view. */
export function wireGameDialogs(state, start, viewedFen) {
  const level = (name) => name || null;
  const fields = wire($('#new'), ({ humanColor, opponent, difficulty, blackOpponent, blackDifficulty, fen }) => {
    const black = humanColor === 'none' ? { opponent: blackOpponent, difficulty: level(blackDifficulty) } : null;
    return start({ humanColor, opponent, difficulty: level(difficulty), black, fen });
  });
  for (const select of [fields.difficulty, fields.blackDifficulty]) {
    select.append(...LEVELS.map((name) => element('option', {}, name)));
    if (state.hasOwnLevel) select.append(element('option', { value: '' }, 'as started'));
    select.value = state.difficulty ?? '';
  }
  fields.opponent.value = state.opponent;
  fields.humanColor.onchange = () => {
    const sides = fields.humanColor.value;
    $('#first-player').hidden = sides === 'both';
    $('#first-player span').textContent = sides === 'none' ? 'White' : 'Against';
    $('#second-player').hidden = sides !== 'none';
  };
  fields.humanColor.onchange();
  $('#from-here').onclick = () => (fields.fen.value = viewedFen());
  $('#open-new').onclick = () => $('#new').showModal();

  const isFen = (text) => /^\s*["']?(\w+\/){7}/.test(text);
  const pasted = wire($('#import'), ({ text }) => start({ humanColor: 'both', [isFen(text) ? 'fen' : 'pgn']: text.slice(0, IMPORT_BYTES) }));
  pasted.file.onchange = async () => {
    pasted.text.value = (await pasted.file.files[0]?.slice(0, IMPORT_BYTES).text()) ?? '';
  };
  $('#open-import').onclick = () => {
    $('#import form').reset();
    $('#import').showModal();
  };
}

let poll;

/** Shows the statistics, and keeps asking for them while training games are played. */
export function showLearning({ games, positions, unreadable, training }) {
  const count = (number, noun) => `${number.toLocaleString('en')} ${noun}${number === 1 ? '' : 's'}`;
  const learned = games ? `has learned ${count(positions, 'position')} from ${count(games, 'game')}` : 'learns from every game that it finishes';
  $('#learned').textContent = unreadable ?? `It needs no network, and ${learned}.`;
  $('#train button').disabled = Boolean(training || unreadable);
  Object.assign($('#training'), { hidden: !training, max: training?.games ?? 1, value: training?.finished ?? 0 });
  clearTimeout(poll);
  if (training) poll = setTimeout(refreshLearning, POLL_MS);
}

const refreshLearning = () => call('learning').then(showLearning, () => {});

export function wireTraining(onError) {
  $('#train').onsubmit = (event) => {
    event.preventDefault();
    const { games, difficulty } = event.target.elements;
    $('#train button').disabled = true;
    Object.assign($('#training'), { hidden: false, value: 0 });
    poll = setTimeout(refreshLearning, POLL_MS);
    call('train', { games: games.valueAsNumber, difficulty: difficulty.value }).catch(onError).then(refreshLearning);
  };
}
