// Compiles, without running them, what no flag of V8's reaches: single functions of loaded files, and regular expressions.
'use strict';

const { pathToFileURL } = require('node:url');
const { types } = require('node:util');
const vm = require('node:vm');
const { bridge } = require('../bridge.js');
const { callWithin } = require('../time.js');

// Only a pattern that backtracks without end on empty text is interrupted.
const GRACE_MS = 5000;

// In a realm of its own, so that RegExp.$1 and its like stay as they were. V8 makes machine code for the second use.
const USE_TWICE = `(pattern) => {
  const { lastIndex } = pattern;
  try {
    for (let use = 0; use < 2; use++) {
      pattern.lastIndex = 0;
      RegExp.prototype.exec.call(pattern, '');
    }
  } catch {}
  pattern.lastIndex = lastIndex;
}`;

/**
 * @template T
 * @param {(post: (method: string, params?: object) => any, session: import('node:inspector').Session) => T} use
 */
function withInspector(use) {
  const session = new (require('node:inspector').Session)();
  session.connect();
  try {
    return use((method, params) => {
      // Within one thread, the answer comes before post returns.
      let answer;
      session.post(method, params, (_, result) => (answer = result));
      return answer;
    }, session);
  } finally {
    session.disconnect();
  }
}

/**
 * To list where breakpoints could go, V8 compiles the functions there.
 * @param {any[][]} functions the file, line and column of each. Without a column, it is all those on the line.
 * @param {() => number} left milliseconds
 */
function compileFunctions(functions, left) {
  withInspector((post, session) => {
    const scripts = new Map();
    session.on('Debugger.scriptParsed', ({ params }) => scripts.set(params.url, params.scriptId));
    post('Debugger.enable');
    post('Debugger.setSkipAllPauses', { skip: true });
    for (const [file, line, column] of functions) {
      const scriptId = scripts.get(file) ?? scripts.get(pathToFileURL(file).href);
      if (!scriptId || left() === 0) continue;
      const start = { scriptId, lineNumber: line - 1, columnNumber: Math.max(0, column - 1) };
      post('Debugger.getPossibleBreakpoints', { start, end: column ? { ...start, columnNumber: column } : { ...start, lineNumber: line } });
    }
    post('Debugger.disable');
  });
}

/**
 * A pattern can be made from a caller's data, so none is learned. All those that exist in the snapshot are compiled.
 * @param {() => number} left milliseconds
 */
function compilePatterns(left) {
  /** @type {RegExp[]} */
  const patterns = withInspector((post) => {
    const prototypeObjectId = post('Runtime.evaluate', { expression: '/./.__proto__' })?.result.objectId;
    const objectId = post('Runtime.queryObjects', { prototypeObjectId })?.objects.objectId;
    post('Runtime.callFunctionOn', { objectId, functionDeclaration: 'function () { __fireworks.carry(this); }' });
    return bridge.carried.splice(0)[0] ?? [];
  });
  const useTwice = vm.runInNewContext(USE_TWICE);
  callWithin(left() + GRACE_MS, () => patterns.filter(types.isRegExp).forEach((pattern) => left() > 0 && useTwice(pattern)));
}

module.exports = { compileFunctions, compilePatterns };
