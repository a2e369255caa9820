// An ESLint parser for the actions that tests deploy, which may be scripts or ES modules under any name.
// A file with "syntax" or "broken" in its path is meant not to parse, and is an empty program if it does not.
'use strict';

const espree = require('espree');

function parse(text, options) {
  const as = (sourceType, source = text) => espree.parse(source, { ...options, sourceType });
  try {
    return as(/^(?:import|export)\b/m.test(text) || options.filePath.endsWith('.mjs') ? 'module' : 'commonjs');
  } catch (error) {
    if (/syntax|broken/.test(options.filePath)) return as('commonjs', '');
    throw error;
  }
}

module.exports = { parse };
