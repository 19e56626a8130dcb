// What a page shows, kept in its address, so that reloading, Back and a link all work.

// Browsers refuse a page that changes its address very often, as it would while an arrow key is held.
const PAUSE_MS = 100;

const state = new URLSearchParams(location.hash.slice(1));
/** @type {(() => void)[]} */
const listeners = [];
/** @type {{ keys: string[], show: () => void }[]} */
const watchers = [];
let lastWritten = -PAUSE_MS;
let timer = 0;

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
  const write = () => {
    lastWritten = performance.now();
    history[isStep ? "pushState" : "replaceState"](null, "", `#${state}`);
  };
  clearTimeout(timer);
  if (isStep || performance.now() - lastWritten >= PAUSE_MS) write();
  else timer = setTimeout(write, PAUSE_MS);
}

/** @param {() => void} listener Called when Back, Forward or typing has changed the address. */
export function onReturn(listener) {
  listeners.push(listener);
}

/**
 * Calls `show` now, and whenever a return has changed one of these keys. It returns a way to change them and show that.
 * @param {string[]} keys
 * @param {() => void} show
 * @returns {(values: Parameters<typeof remember>[0]) => void}
 */
export function follow(keys, show) {
  watchers.push({ keys, show });
  show();
  return (values) => {
    remember(values);
    show();
  };
}

addEventListener("hashchange", () => {
  clearTimeout(timer);
  const before = new URLSearchParams(state);
  for (const key of [...state.keys()]) state.delete(key);
  for (const [key, value] of new URLSearchParams(location.hash.slice(1))) state.set(key, value);
  for (const listener of listeners) listener();
  for (const { keys, show } of watchers) if (keys.some((key) => before.get(key) !== state.get(key))) show();
});
