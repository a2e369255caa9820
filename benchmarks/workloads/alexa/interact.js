// Matches a request against a skill's phrases, and calls the skill with the intent and its slots.
'use strict';

const { call } = require('../call.js');

/** @type {Record<string, Record<string, string>>} */
const PHRASES = {
  fact: { tell: 'tell me about {topic}' },
  reminder: { add: 'pack {item} for {place}', read: 'list what goes to {place}' },
  smarthome: { enter: 'let me in with {password}' },
};

/** @param {{skill: string, request: string}} params */
exports.main = ({ skill, request }) => {
  for (const [intent, phrase] of Object.entries(PHRASES[skill] ?? {})) {
    const match = new RegExp(`^${phrase.replace(/\{(\w+)\}/g, '(?<$1>.+)')}$`).exec(request);
    if (match) return call(`alexa-${skill}`, { intent, slots: match.groups });
  }
  return { error: `${skill} has no phrase like that.` };
};
