// What a page shows, kept in its address, so that reloading, Back and a link all work.

const state = new URLSearchParams(location.hash.slice(1));
/** @type {(() => void)[]} */
const listeners = [];

/** @param {string} key */
export function recall(key) {
  return state.get(key);
}

/**
 * An empty value is left out. With `isStep`, Back returns to the state before.
 * @param {Record<string, string | number | null | undefined>} values
 */
export function remember(values, isStep = false) {
  const before = String(state);
  for (const [key, value] of Object.entries(values)) {
    if (value || value === 0) state.set(key, String(value));
    else state.delete(key);
  }
  // A notebook's frame has no address of its own.
  if (String(state) === before || location.protocol === "about:") return;
  history[isStep ? "pushState" : "replaceState"](null, "", `#${state}`);
}

/** @param {() => void} listener Called when Back, Forward or typing has changed the address. */
export function onReturn(listener) {
  listeners.push(listener);
}

addEventListener("hashchange", () => {
  for (const key of [...state.keys()]) state.delete(key);
  for (const [key, value] of new URLSearchParams(location.hash.slice(1))) state.set(key, value);
  for (const listener of listeners) listener();
});
