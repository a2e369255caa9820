// Keeps source that is not UTF-8 from running with its letters garbled. Node.js reads each such byte as U+FFFD, without a word.
'use strict';

const { isUtf8 } = require('node:buffer');
const fs = require('node:fs');
/** @type {any} */
const Module = require('node:module');
const path = require('node:path');
const acorn = require('acorn');
const { MAX_ANALYSED_BYTES, reachedFiles } = require('../../annotator/node/annotate.js');
const { declaredModule, readSource } = require('../../annotator/node/entry.js');

/** @typedef {import('../../annotator/node/entry.js').Entry} Entry */
/** @typedef {{notUTF8?: string[], lossy?: boolean}} Findings What the agent and the host know of the files. */

const LOST = '\uFFFD';

/**
 * The line of the first U+FFFD that is not in a comment.
 * @param {string} text
 * @returns {number | undefined}
 */
function lineOfLoss(text) {
  const tokens = acorn.tokenizer(text, { ecmaVersion: 'latest' });
  let at = text.indexOf(LOST);
  try {
    while (at >= 0) {
      const token = tokens.getToken();
      if (at < token.start) at = text.indexOf(LOST, token.start);
      if (at >= 0 && at < token.end) break;
    }
  } catch (/** @type {any} */ error) {
    // A syntax error of another cause is V8's to report.
    at = text[error.pos] === LOST ? error.pos : -1;
  }
  return at < 0 ? undefined : acorn.getLineInfo(text, at).line;
}

/**
 * Why a file that is not UTF-8, or was not before its upload, cannot run. It can if that shows only in comments.
 * @param {string} file
 * @returns {string | undefined}
 */
function faultOf(file) {
  const bytes = fs.readFileSync(file);
  if (bytes.subarray(0, 8).includes(0)) return `the source is UTF-16 or not text (${file}, line 1). Save it as UTF-8.`;
  if (isUtf8(bytes)) {
    const line = lineOfLoss(bytes.toString());
    return line ? `the source was not UTF-8, so wsk dropped letters from it (${file}, line ${line}). Save it as UTF-8, and upload it again.` : undefined;
  }
  // A U+FFFD that the file spells correctly is meant.
  const line = lineOfLoss(Buffer.from(bytes.toString('latin1').replaceAll('\xef\xbf\xbd', '?'), 'latin1').toString());
  return line ? `the source is not UTF-8 (${file}, line ${line}). Save it as UTF-8.` : undefined;
}

/**
 * Behind a stock controller, nothing tells a letter that wsk has dropped from a U+FFFD that is meant.
 * @param {string} file
 */
function warnOfLikelyLoss(file) {
  if (fs.statSync(file).size > MAX_ANALYSED_BYTES) return;
  const text = readSource(file);
  // With any other letter beyond ASCII, the file was UTF-8.
  const line = text.includes(LOST) && !/[\x80-\uFFFC]/.test(text) && lineOfLoss(text);
  if (line) console.error(`fireworks: the source holds U+FFFD, which wsk puts for letters that are not UTF-8 (${file}, line ${line}). If so, save it as UTF-8.`);
}

/** @param {Set<string>} files */
function refuseWhenRequired(files) {
  for (const extension of ['.js', '.json']) {
    const load = Module._extensions[extension];
    Module._extensions[extension] = (/** @type {unknown} */ module, /** @type {string} */ file) => {
      const fault = files.has(file) && faultOf(file);
      if (fault) throw new Error(fault);
      return load(module, file);
    };
  }
}

/**
 * Throws for a file that is sure to run garbled. Another may be only data, so it is refused if it is ever required.
 * @param {Entry} entry
 * @param {Findings} findings
 * @param {boolean} willRun without it, every file that the entry file names counts
 */
function checkEncodings(entry, { notUTF8 = [], lossy = false }, willRun) {
  const suspects = new Set(notUTF8.map((name) => path.join(entry.dir, name)));
  if (lossy) suspects.add(entry.file);
  if (suspects.delete(entry.file)) {
    const fault = faultOf(entry.file);
    if (fault) throw fault;
  } else if (entry.single) {
    warnOfLikelyLoss(entry.file);
  }
  const isData = (/** @type {string} */ file) => file.endsWith('.json');
  // What an ES module imports never passes through require().
  const isImported = (/** @type {string} */ file) => declaredModule(isData(file) ? entry.file : file, entry.dir);
  /** @type {Set<string> | undefined} */
  let reached;
  for (const file of suspects) {
    const refused = (!willRun || isImported(file)) && (reached ??= reachedFiles(entry)).has(file);
    if (isData(file) && !refused) continue;
    const fault = faultOf(file);
    if (!fault) suspects.delete(file);
    else if (refused) throw fault;
    else console.error(`fireworks: ${fault}`);
  }
  if (suspects.size > 0) refuseWhenRequired(suspects);
}

module.exports = { checkEncodings };
