// The end of an entry file: the three steps that turn a handler into a snapshot that serves activations.
// They are only appended, which needs no parser and moves none of the user's lines.
'use strict';

const { Script } = require('node:vm');

/**
 * @typedef {object} Platform What the launcher gives the steps.
 * @property {() => Promise<void>} jit
 * @property {() => Promise<void> | void} hypercall
 * @property {(call: (parameters: unknown) => unknown) => void} onParameters
 * @property {(parameters: unknown) => unknown} entry
 */

/** @param {Platform} fireworks */
async function steps(fireworks) {
  // 1. Run any warm-up input, and compile the hot functions.
  await fireworks.jit();
  // 2. Ask for the snapshot. This returns once in every clone.
  await fireworks.hypercall();
  // 3. Fetch each activation's parameters, and call the entry point.
  fireworks.onParameters((parameters) => fireworks.entry(parameters));
}

const NAME = /^[\p{ID_Start}$_][\p{ID_Continue}$]*$/u;

/**
 * A handler can be exported under a name such as `default`, which no variable can have.
 * @param {string} name
 */
function canBeVariable(name) {
  try {
    return NAME.test(name) && Boolean(new Script(`'use strict'; async () => { let ${name}; }`));
  } catch {
    return false;
  }
}

/**
 * @param {string} source
 * @param {string} [entry] the entry point, where it may be a top-level name and not an export
 */
function appendSteps(source, entry) {
  const names = ['beforeSnapshot: () => beforeSnapshot', 'afterRestore: () => afterRestore'];
  const variable = entry?.split('.')[0];
  if (variable && canBeVariable(variable)) names.unshift(`entry: () => ${variable}`);
  // A declaration cannot complete an unfinished statement, so a file with a syntax error keeps it.
  return `${source}
// Added by fireworks.
const __fireworksHandler = __fireworks.handler({ ${names.join(', ')} }, ${steps});
`;
}

module.exports = { appendSteps, steps };
