// The Node.js annotator: an action's files in, rewritten files and a report out. It runs none of the action.
'use strict';

const { statSync } = require('node:fs');
const { createRequire } = require('node:module');
const path = require('node:path');
const { declaredModule, isOwnFile, readSource } = require('./entry.js');
const { appendSteps } = require('./handler.js');
const { Origins } = require('./origins.js');
const { canProbe, hasInertParameters, rewrite } = require('./probes.js');
const { judge } = require('./purity.js');
const { Source, eachNode, lineOf, requiredName } = require('./source.js');

/** @typedef {import('./entry.js').Entry} Entry */
/** @typedef {import('./purity.js').Unit} Unit */
/** @typedef {{file: string, name: string, line: number, candidate: boolean, reason?: string, reasonLine?: number}} Row */

/**
 * @typedef {object} Subject What the launcher needs to know of a function that it may compile. It holds no syntax tree.
 * @property {number} id
 * @property {string} label its name in profiles and records
 * @property {string} text its source
 * @property {boolean} pure
 * @property {boolean} probed
 * @property {boolean} stoppable a call runs none of its code before the probe
 * @property {boolean} loops
 * @property {boolean} counted it has closures, and a counter for their calls
 * @property {number[]} uses
 * @property {string[][]} outer
 * @property {string[]} names
 */

/**
 * @typedef {object} Annotation
 * @property {Map<string, string>} sources rewritten text, by file
 * @property {Row[]} report
 * @property {Subject[]} subjects
 * @property {Set<string>} names the property names that the action's source spells out
 */

// Analysis takes time and memory in proportion to the text, and both come out of the action's limits.
const MAX_ANALYSED_BYTES = 256 * 1024;
const MAX_LABEL_BYTES = 200;

/**
 * @param {string} from
 * @param {string} name
 * @returns {string | undefined}
 */
function resolveRelative(from, name) {
  try {
    return name.startsWith('.') ? createRequire(from).resolve(name) : undefined;
  } catch {
    // Running the action reports a missing file, if it matters.
    return undefined;
  }
}

/**
 * Parses the entry file, and the action's own files that it leads to.
 * @param {Entry} entry
 * @param {(file: string, reason: string, line?: number) => void} skip
 */
function readProgram(entry, skip) {
  /** @type {Map<string, Source>} */
  const sources = new Map();
  /** @type {Map<string, string>} */
  const resolved = new Map();
  let budget = MAX_ANALYSED_BYTES;
  const files = new Set([entry.file]);
  for (const file of files) {
    try {
      const { size } = statSync(file);
      if (size > budget) throw new Error(`only ${MAX_ANALYSED_BYTES / 1024} KiB of an action's source is analysed`);
      budget -= size;
      const source = new Source(file, readSource(file), declaredModule(file, entry.dir));
      sources.set(file, source);
      for (const name of source.imports) {
        const target = resolveRelative(file, name);
        if (!target || !isOwnFile(target, entry.dir)) continue;
        resolved.set(`${file}\0${name}`, target);
        if (/\.[cm]?js$/.test(target)) files.add(target);
      }
    } catch (/** @type {any} */ error) {
      skip(file, error.message, error.loc?.line);
    }
  }
  const origins = new Origins((from, name) => {
    const target = resolved.get(`${from.file}\0${name}`) ?? '';
    return target.endsWith('.json') ? 'data' : sources.get(target);
  });
  return { sources, origins };
}

/**
 * Whether one call can repeat any code: through a loop, a callback or recursion, of its own or a helper's.
 * @param {Unit} unit
 */
function repeats(unit) {
  const group = new Set([unit]);
  for (const member of group) {
    if (member.loops || member.closures.length > 0) return true;
    for (const use of member.uses) {
      if (use.unit === member || use.unit === unit) return true;
      group.add(use.unit);
    }
  }
  return false;
}

/**
 * Chooses the functions to watch: those with loops, and the candidates through which other code reaches any that repeat.
 * A small function is left alone, as a probe would slow it and V8 inlines it. Impure loops are watched for warm-up.
 * @param {Unit[]} units
 */
function chooseProbed(units) {
  const pureNodes = new Set(units.filter((unit) => !unit.reason).map((unit) => unit.node));
  const inCandidate = (/** @type {any} */ identifier) => {
    let node = identifier;
    while (node && !pureNodes.has(node)) node = node.parent;
    return Boolean(node);
  };
  const isRoot = (/** @type {Unit} */ { variable }) =>
    !variable || variable.references.some((use) => use.isRead() && !inCandidate(use.identifier));
  return new Set(units.filter((u) => u.access && canProbe(u.node) && (u.loops || (!u.reason && isRoot(u) && repeats(u)))));
}

/**
 * @param {Unit} unit
 * @param {string} label
 * @param {boolean} probed
 * @returns {Subject}
 */
function subjectOf(unit, label, probed) {
  const { id, node, source, reason } = unit;
  return {
    id,
    label,
    text: source.text.slice(node.start, node.end),
    pure: !reason,
    probed,
    stoppable: probed && hasInertParameters(node),
    loops: unit.loops,
    counted: !reason && unit.closures.length > 0,
    uses: [...new Set(unit.uses.map((use) => use.unit.id))],
    outer: [...unit.outer.values()],
    names: [...unit.names],
  };
}

/**
 * @param {Entry} entry
 * @param {Annotation} annotation
 * @param {(file: string, reason: string, line?: number) => void} skip
 */
function analyse(entry, annotation, skip) {
  const { sources, origins } = readProgram(entry, skip);
  const all = [...sources.values()];
  /** @type {Unit[]} */
  const units = all
    .flatMap((source) => source.definitions.map((definition) => ({ ...definition, source })))
    .map((unit, id) => ({ ...unit, id, reason: null, uses: [], outer: new Map(), names: new Set(), loops: false, closures: [] }));
  const entrySource = sources.get(entry.file);
  const entryPoints = entrySource ? origins.ofEntry(entrySource, entry.name.split('.')) : [];
  const methods = new Set(all.flatMap((source) => [...source.methods]));
  judge(units, origins, methods, entryPoints.flatMap((origin) => (origin.kind === 'function' ? [origin.node] : [])));
  const probed = chooseProbed(units);
  annotation.names = new Set(all.flatMap((source) => [...source.names]));

  const labels = new Set();
  for (const source of all) {
    const own = units.filter((unit) => unit.source === source);
    const file = path.relative(entry.dir, source.file);
    try {
      const text = rewrite(source, own, probed);
      if (text !== source.text) annotation.sources.set(source.file, text);
    } catch (/** @type {any} */ error) {
      skip(source.file, `it cannot be rewritten: ${error.message}`);
      continue;
    }
    for (const unit of own) {
      const { name, reason } = unit;
      const line = lineOf(unit.node);
      annotation.report.push({ file, name, line, candidate: !reason, reason: reason?.text, reasonLine: reason?.line });
      let label = source === entrySource ? name : `${file}:${name}`;
      if (labels.has(label) || Buffer.byteLength(label) > MAX_LABEL_BYTES) label = `${name.slice(0, 40)}#${unit.id}`;
      labels.add(label);
      if (!reason || probed.has(unit)) annotation.subjects.push(subjectOf(unit, label, probed.has(unit)));
    }
  }
}

/**
 * Whatever cannot be analysed or rewritten is reported, and runs as written.
 * @param {Entry} entry
 * @param {boolean} jit without it, nothing is parsed
 * @returns {Annotation}
 */
function annotate(entry, jit) {
  /** @type {Annotation} */
  const annotation = { sources: new Map(), report: [], subjects: [], names: new Set() };
  /** @type {(file: string, reason: string, line?: number) => void} */
  const skip = (file, reason, reasonLine = 1) => {
    const row = { name: '(whole file)', line: 1, candidate: false, reason: `runs as written: ${reason}`, reasonLine };
    annotation.report.push({ file: path.relative(entry.dir, file), ...row });
  };
  try {
    if (jit) analyse(entry, annotation, skip);
  } catch (/** @type {any} */ error) {
    skip(entry.file, `the analysis failed: ${error.message}`);
  }
  const text = annotation.sources.get(entry.file) ?? readSource(entry.file);
  annotation.sources.set(entry.file, appendSteps(text, entry.single ? entry.name : undefined));
  return annotation;
}

/**
 * V8 does not say where an ES module's syntax error is, and `annotate` may not ask it.
 * @param {Entry} entry
 * @returns {{file: string, text: string}[]}
 */
function syntaxErrors(entry) {
  /** @type {{file: string, text: string}[]} */
  const errors = [];
  readProgram(entry, (file, reason, line) => {
    if (line) errors.push({ file, text: `${file}:${line}\nSyntaxError: ${reason}` });
  });
  return errors;
}

/**
 * The action's own files that the entry file leads to by name, through import() too.
 * @param {Entry} entry
 */
function reachedFiles(entry) {
  const files = new Set([entry.file]);
  const parsed = new Set();
  for (const file of files) {
    if (parsed.has(file) || !/\.[cm]?js$/.test(file)) continue;
    for (const source of readProgram({ ...entry, file }, () => {}).sources.values()) {
      parsed.add(source.file);
      eachNode(source.ast, (node) => {
        const name = node.source?.value ?? requiredName(node);
        const target = typeof name === 'string' && resolveRelative(source.file, name);
        if (target && isOwnFile(target, entry.dir)) files.add(target);
      });
    }
  }
  return files;
}

module.exports = { MAX_ANALYSED_BYTES, annotate, reachedFiles, syntaxErrors };
