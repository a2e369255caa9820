// What the hypercall says of the functions and modules that the snapshot has, and lacks, for `fireworks explain`.
'use strict';

// The host keeps no more of any list.
const MOST = 100;

/**
 * @param {import('../../../annotator/node/annotate.js').Row[]} report
 * @param {import('./functions.js').Functions} functions
 * @param {string[]} optimized
 */
function notCompiled(report, functions, optimized) {
  const waiting = functions.all
    .filter(({ pure, probed, label }) => pure && probed && !optimized.includes(label))
    .map(({ label, hot }) => ({ name: label, reason: hot ? 'V8 did not keep it optimised' : 'no call has spent enough time in it yet' }));
  // A warm-up compiles what it runs, candidate or not.
  const refused = report
    .filter(({ candidate, file, name }) => !candidate && !optimized.includes(name) && !optimized.includes(`${file}:${name}`))
    .map(({ name, reason, file, line, reasonLine }) => ({ name, reason, file, line: reasonLine ?? line }));
  return [...waiting, ...refused].slice(0, MOST);
}

/**
 * @param {string} dir
 * @param {string[]} loaded
 * @param {Map<string, string>} refused
 */
function preloading(dir, loaded, refused) {
  const short = (/** @type {string} */ text) => text.replaceAll(`${dir}/`, '');
  return {
    preloaded: loaded.slice(0, MOST).map(short),
    notPreloaded: [...refused].slice(0, MOST).map(([file, reason]) => ({ name: short(file), reason: short(reason) })),
  };
}

module.exports = { notCompiled, preloading };
