// Finds the timers that activations have left running, which every clone of a snapshot after traffic would fire.
'use strict';

const { executionAsyncResource } = require('node:async_hooks');
const { Living } = require('./living.js');

/** @typedef {'loading' | 'serving' | 'over'} Stage */

const { defineProperty } = Object;

const sample = setTimeout(() => {});
clearTimeout(sample);
const prototype = Object.getPrototypeOf(sample);

/** @type {Living<any>} */
const begun = new Living();
/** Those that loading began, and those that their callbacks begin in turn. */
const background = new WeakSet();
/** @type {Stage} */
let stage = 'loading';

/**
 * Every timer is given `_repeat` as it is made, whichever function makes it. Hearing that changes no function that the
 * action can see, and unlike an async hook it does not slow promises.
 * @this {object}
 * @param {unknown} value
 */
function set(value) {
  defineProperty(this, '_repeat', { value, writable: true, enumerable: true, configurable: true });
  note(this);
}

/** @param {object} timer */
function note(timer) {
  if (stage === 'over') return;
  if (stage === 'loading' || background.has(executionAsyncResource())) background.add(timer);
  else begun.add(timer);
}

/** Call before the action loads. What it adds stays, since taking that away would deoptimise all code that uses timers. */
function watch() {
  defineProperty(prototype, '_repeat', { configurable: true, set });
  const { refresh } = prototype;
  prototype.refresh = function () {
    note(this);
    return refresh.call(this);
  };
}

/** @param {Stage} next */
function enter(next) {
  stage = next;
}

/**
 * An interval or an unreferenced timer is upkeep, which each clone should have.
 * @returns {{delayMs: number, dueAt: number}[]} the other timers that activations began and that have yet to fire.
 *   `dueAt` is by `performance.now`.
 */
function pending() {
  const left = begun.all().filter((timer) => !timer._destroyed && !timer._repeat && timer.hasRef());
  return left.map((timer) => ({ delayMs: timer._idleTimeout, dueAt: timer._idleStart + timer._idleTimeout }));
}

module.exports = { watch, enter, pending };
