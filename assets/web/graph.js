// The value over the game, with White's chances in white and the mistakes as dots.

import { $ } from './dom.js';

/** A short game does not stretch over the whole width. */
const LEAST_PLIES = 20;
const MARGIN = 5;

function shape(tag, attributes) {
  const made = document.createElementNS('http://www.w3.org/2000/svg', tag);
  Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, value));
  return made;
}

export function showGraph(review, ply, onSelect) {
  const graph = $('#graph');
  const { width, height, left } = graph.getBoundingClientRect();
  const step = width / Math.max(review.length - 1, LEAST_PLIES);
  const points = review.map(({ value }, at) => [at * step, height / 2 - value * (height / 2 - MARGIN)]);
  // The last value is carried on to the edge.
  const outline = [...points, [width, points.at(-1)?.[1] ?? height / 2]];
  const dots = review.flatMap(({ fault }, at) => (fault ? [shape('circle', { class: fault, cx: points[at][0], cy: points[at][1], r: 4 })] : []));
  graph.replaceChildren(
    shape('path', { class: 'area', d: `M0,${height}V${outline[0][1]}L${outline.join(' ')}V${height}Z` }),
    shape('path', { class: 'level', d: `M0,${height / 2}H${width}` }),
    shape('path', { class: 'cursor', d: `M${ply * step},0V${height}` }),
    ...dots,
  );
  graph.onclick = ({ clientX }) => onSelect(Math.round((clientX - left) / step));
}
