// Loads Node.js's fetch without a trace. Loading it sets a global dispatcher, and the undici package sets its own only
// if it finds none. So the dispatcher is held back until the action does what would have loaded fetch.
'use strict';

const http = require('node:http');

const { defineProperty, getOwnPropertyDescriptor } = Object;

/** Reading one of these loads fetch. */
const FETCH_CLASSES = ['FormData', 'Headers', 'Request', 'Response', 'WebSocket', 'EventSource', 'MessageEvent', 'CloseEvent'];

/** @type {[symbol, PropertyDescriptor][]} */
const held = [];

function reveal() {
  for (const [key, property] of held) if (/** @type {any} */ (globalThis)[key] === undefined) defineProperty(globalThis, key, property);
}

/**
 * @param {any} holder
 * @param {string} name
 */
function revealOnRead(holder, name) {
  const property = getOwnPropertyDescriptor(holder, name);
  if (!property) return;
  const putBack = () => defineProperty(holder, name, property);
  const get = () => (reveal(), putBack()[name]);
  const set = (/** @type {unknown} */ value) => void Reflect.set(putBack(), name, value);
  defineProperty(holder, name, { configurable: true, enumerable: property.enumerable, get, set });
}

/** @returns {{fetch: typeof fetch, dispatcher: any}} the dispatcher is the caller's own, to close */
function loadFetchUnseen() {
  const { fetch } = globalThis;
  Object.defineProperty = (holder, key, property) => {
    // fetch keeps this function, so it has to go on working.
    if (holder !== globalThis || typeof key !== 'symbol' || Object.defineProperty === defineProperty) return defineProperty(holder, key, property);
    held.push([key, property]);
    return holder;
  };
  try {
    new Headers();
  } finally {
    Object.defineProperty = defineProperty;
  }
  for (const holder of [globalThis, http]) for (const name of FETCH_CLASSES) revealOnRead(holder, name);
  globalThis.fetch = new Proxy(fetch, { apply: (...call) => (reveal(), Reflect.apply(...call)) });
  return { fetch, dispatcher: new held[0][1].value.constructor() };
}

module.exports = { FETCH_CLASSES, loadFetchUnseen };
