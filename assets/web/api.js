/** Calls a route: GET without a body, POST with one. A refusal is thrown with the server's words. */
export async function call(route, body) {
  const posted = { method: 'POST', headers: { 'Content-Type': 'application/json' }, body: JSON.stringify(body) };
  const response = await fetch(`/api/${route}`, body && posted).catch(() => {
    throw new Error('The server does not answer. Is chessformer serve still running?');
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

/** Wraps `work` so that calls made while it is busy collapse into one more, with the last arguments. */
export function latestOnly(work) {
  let next;
  let isBusy = false;
  return async (...given) => {
    next = given;
    if (isBusy) return;
    isBusy = true;
    while (next) {
      const current = next;
      next = undefined;
      // The game may have moved on under a question, and then a newer one is on its way.
      await work(...current).catch(() => {});
    }
    isBusy = false;
  };
}
