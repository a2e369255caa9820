// Turns an article from Markdown into HTML, and lists its headings.
'use strict';

const { marked } = require('marked');

/** @param {{markdown: string}} params */
exports.main = ({ markdown }) => {
  const tokens = marked.lexer(markdown);
  return { headings: tokens.filter(({ type }) => type === 'heading').map(({ text }) => text), html: marked.parser(tokens) };
};
