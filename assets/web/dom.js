export const $ = (selector) => document.querySelector(selector);

/** A new element. Children that are strings become text, so nothing from a file is ever markup. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Shows `text` in `target`, or hides the target if there is none. */
export function say(target, text) {
  target.textContent = text ?? '';
  target.hidden = !text;
}

export const turnOf = (fen) => (fen.split(' ')[1] === 'w' ? 'white' : 'black');
export const opposite = (color) => (color === 'white' ? 'black' : 'white');
